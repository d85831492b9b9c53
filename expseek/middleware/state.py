"""What the middleware adds to an agent's state, and one hook's changes to it."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, NotRequired, cast

from langchain.agents.middleware.types import AgentState, OmitFromInput, PrivateStateAttr
from langchain_core.messages import AnyMessage
from typing_extensions import TypedDict

from expseek.guidance.conclusion import no_conclusion
from expseek.operations.recording import recorded
from expseek.records import Bands, Briefing, Conclusion, Run, Step, Usage, total_usage
from expseek.state import Progress, Update, merge_steps
from expseek.traces import TraceStore


class Link(TypedDict):
    """Ties a step to the agent's own messages."""

    reply: str
    """The id of the model's message."""
    result: NotRequired[str | None]
    """The id of the tool message that the step's guidance follows."""
    structured: NotRequired[Any]


class Tracked(Progress):
    messages: list[AnyMessage]
    expseek_links: list[Link]


_RESULT = {
    **Conclusion.__annotations__,
    "run_id": str,
    "usage": Usage,
    "seconds": float,
    "briefing": Briefing | None,
}
_PRIVATE = {"run": Run, "bands": Bands, "trace_bytes": int}
_Fields: Any = TypedDict(  # type: ignore[misc]
    "_Fields",
    {name: Annotated[kind, OmitFromInput] for name, kind in _RESULT.items()}
    | {name: Annotated[kind, PrivateStateAttr] for name, kind in _PRIVATE.items()},
    total=False,
)


class ExperienceState(AgentState[Any], _Fields):
    expseek_links: Annotated[list[Link], PrivateStateAttr]
    steps: NotRequired[Annotated[list[Step], OmitFromInput, merge_steps]]


def no_run() -> Update:
    """Clears the thread's previous turn."""
    cost = {"usage": total_usage(), "seconds": 0.0}
    blank: Update = {"run_id": "", "steps": [], "expseek_links": [], "briefing": None}
    return {**no_conclusion(), **cost, **blank}


class Changes:
    """Applies operations in turn, traces each, and gathers them into one update."""

    def __init__(self, state: Mapping[str, Any], traces: TraceStore) -> None:
        self._values = {**no_run(), **state}
        self._traces = traces
        self.state = cast(Tracked, self._values)
        self.update: Update = {}

    def apply(self, operation: Callable[[], Update]) -> None:
        self.set(**recorded(self._traces, self.state, operation))

    def set(self, **update: Any) -> None:
        if steps := update.pop("steps", None):
            merged = self._values["steps"] = merge_steps(self.state["steps"], steps)
            self.update["steps"] = merged[self.update.get("steps", steps)[0]["index"] :]
        self._values |= update
        self.update |= update
