"""How `learn` and `eval` reach the middleware inside a user's agent: by the context of the call."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import LanguageModelLike

from expseek.run import Agent
from expseek.settings import Settings


@dataclass(frozen=True)
class Host:
    """What a user's agent is made of."""

    settings: Settings
    model: LanguageModelLike
    guide_model: LanguageModelLike | None
    tools: Sequence[Any]
    instructions: str


class Introduction(BaseException):
    """Ends the call before its first step. No Exception, which retrying middleware would catch."""

    def __init__(self, host: Host) -> None:
        super().__init__()
        self.host = host


@dataclass(frozen=True)
class Assignment:
    agent: Agent | None = None
    """To run as, in place of the middleware's own. Without one it only introduces its host."""


_current: ContextVar[Assignment | None] = ContextVar("assignment", default=None)


@contextmanager
def assigned(assignment: Assignment) -> Iterator[None]:
    token = _current.set(assignment)
    try:
        yield
    finally:
        _current.reset(token)


def assigned_agent() -> Agent | None:
    assignment = _current.get()
    return assignment.agent if assignment else None


def introduce_if_asked(describe: Callable[[], Host]) -> None:
    if (assignment := _current.get()) and assignment.agent is None:
        raise Introduction(describe())
