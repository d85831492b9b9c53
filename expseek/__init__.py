"""A LangGraph research agent that notices when it is unsure and learns from its own runs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from expseek.errors import ExpseekError
    from expseek.feedback import give_feedback
    from expseek.graph import create_graph
    from expseek.jobs.evaluating import evaluate
    from expseek.jobs.learning import learn
    from expseek.models.roles import chat_model
    from expseek.settings import Settings

__all__ = [
    "ExpseekError",
    "Settings",
    "chat_model",
    "create_graph",
    "evaluate",
    "give_feedback",
    "learn",
]

_MODULES = {
    "ExpseekError": "errors",
    "Settings": "settings",
    "chat_model": "models.roles",
    "create_graph": "graph",
    "evaluate": "jobs.evaluating",
    "give_feedback": "feedback",
    "learn": "jobs.learning",
}


def __getattr__(name: str) -> Any:
    """Import on first use: LangGraph alone takes a second to load."""
    if name not in _MODULES:
        raise AttributeError(f"module 'expseek' has no attribute {name!r}")
    return getattr(import_module(f"expseek.{_MODULES[name]}"), name)
