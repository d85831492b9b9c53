"""Reads an HTML page."""

from expseek.tools.html.reading import read_html

__all__ = ["read_html"]
