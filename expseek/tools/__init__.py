"""The agent's `search` and `visit` tools, over the web and the user's documents."""

from expseek.tools.checks import check_documents, check_tools
from expseek.tools.toolset import research_tools

__all__ = ["check_documents", "check_tools", "research_tools"]
