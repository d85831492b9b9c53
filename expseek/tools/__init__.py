"""The agent's tools: search and reading, sandboxed Python, and image search."""

from expseek.tools.checks import check_documents, check_tools
from expseek.tools.download import load_image
from expseek.tools.sandbox.interpreter import sandbox_available
from expseek.tools.toolset import image_tools, research_tools

__all__ = [
    "check_documents",
    "check_tools",
    "image_tools",
    "load_image",
    "research_tools",
    "sandbox_available",
]
