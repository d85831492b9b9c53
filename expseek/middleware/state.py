"""What the middleware adds to an agent's state, and one hook's changes to it."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, NotRequired, cast

from langchain.agents.middleware.types import AgentState, OmitFromInput, PrivateStateAttr
from langchain_core.messages import AnyMessage
from typing_extensions import TypedDict

from expseek.errors import InputError
from expseek.models.request import Reply
from expseek.recording import Change, Cost, costed, record
from expseek.records import (
    Bands,
    Briefing,
    Conclusion,
    Gate,
    Run,
    Step,
    Usage,
    no_conclusion,
    total_usage,
)
from expseek.state import ADDED_STEPS, Progress, Update, merge_steps
from expseek.traces import TraceStore
from expseek.traces.format import plain_steps


class Pending(TypedDict):
    """A reply that is measured, but is no step until the host's own hooks have let it through."""

    reply_id: str
    reply: Reply
    signals: dict[str, float]
    usage: Usage
    seconds: float
    model_key: int
    last: bool
    gate: NotRequired[Gate | None]


class Tracked(Progress):
    messages: list[AnyMessage]
    expseek_pending: Pending | None
    expseek_structured: dict[str, Any]
    """The structured responses that came with answers, by the id of their message."""


_RESULT = {
    **Conclusion.__annotations__,
    "run_id": str,
    "usage": Usage,
    "seconds": float,
    "briefing": Briefing | None,
}
_PRIVATE = {"run": Run, "bands": Bands, "trace_bytes": int, "expseek_step_count": int}
_Fields: Any = TypedDict(  # type: ignore[misc]
    "_Fields",
    {name: Annotated[kind, OmitFromInput] for name, kind in _RESULT.items()}
    | {name: Annotated[kind, PrivateStateAttr] for name, kind in _PRIVATE.items()},
    total=False,
)


class ExperienceState(AgentState[Any], _Fields):
    expseek_structured: Annotated[dict[str, Any], PrivateStateAttr]
    expseek_pending: Annotated[Pending | None, PrivateStateAttr]
    steps: NotRequired[Annotated[list[Step], OmitFromInput, ADDED_STEPS]]


def no_run() -> Update:
    """Clears the thread's previous turn."""
    cost = {"usage": total_usage(), "seconds": 0.0}
    blank: Update = {"run_id": "", "steps": [], "expseek_structured": {}, "briefing": None}
    return {**no_conclusion(), **cost, **blank, "expseek_pending": None, "expseek_step_count": 0}


def check_names_are_free(state: Mapping[str, Any]) -> None:
    """Before a thread's first turn, a value under one of our names can only be the host's."""
    taken = [name for name in ("steps", *_RESULT, *_PRIVATE) if state.get(name)]
    if taken and "expseek_structured" not in state:
        raise InputError(
            f"ExperienceMiddleware would overwrite {', '.join(taken)} in the agent's state: "
            "give yours another name"
        )


class Changes:
    """Applies operations in turn, traces each, and gathers them into one update."""

    def __init__(self, state: Mapping[str, Any], traces: TraceStore) -> None:
        self._values = {**no_run(), **state}
        self._traces = traces
        self.state = cast(Tracked, self._values)
        self.update: Update = {}
        steps = self.state["steps"]
        if self.state["run_id"] and len(steps) != self._values["expseek_step_count"]:
            self._recover_steps()

    def _recover_steps(self) -> None:
        """A saver that keeps only the latest checkpoint has lost them. Untraced, a run restarts."""
        trace = self._traces.get(self.state["run_id"], self.state["trace_bytes"])
        self.update = {"steps": plain_steps(trace)} if trace else no_run()
        self._values |= self.update

    def apply(self, operation: Callable[[], Change]) -> None:
        self.add(*costed(operation))

    def add(self, change: Change, cost: Cost) -> None:
        self.set(**record(self._traces, self.state, change, cost))

    def set(self, **update: Any) -> None:
        if steps := update.pop("steps", None):
            merged = self._values["steps"] = merge_steps(self.state["steps"], steps)
            self.update["steps"] = merged[(self.update.get("steps") or steps)[0]["index"] :]
            update["expseek_step_count"] = len(merged)
        self._values |= update
        self.update |= update
