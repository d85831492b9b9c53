"""Search and reading over the user's own files."""

from expseek.tools.documents.library import library_for

__all__ = ["library_for"]
