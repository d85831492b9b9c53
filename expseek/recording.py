"""The one writer: turns a change to a run into a line of its trace and an update of its state."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from langchain_core.messages import AnyMessage, ToolMessage

from expseek.models.meter import metered
from expseek.models.request import Reply
from expseek.records import (
    Bands,
    Conclusion,
    Run,
    Step,
    StopReason,
    Usage,
    no_conclusion,
    total_usage,
)
from expseek.state import Progress, Update
from expseek.traces import TraceStore, new_run_id, read_trace

_CALL_FIELDS = {"tool_call_id", "name", "content", "status", "artifact"}


@dataclass(frozen=True, kw_only=True)
class Change:
    """What one operation adds to a run."""

    run: Run | None = None
    """Starts a new one."""
    step: Step | None = None
    """Takes the place of the step with its index."""
    bands: Bands | None = None
    stop_reason: StopReason | None = None
    conclusion: Conclusion | None = None

    # For the graph's state alone
    messages: Sequence[AnyMessage] = ()

    # For the trace alone
    reply: Reply | None = None
    """That of a new step, for its tokens."""
    setup: dict[str, Any] | None = None
    error: str | None = None


class Cost(NamedTuple):
    usage: Usage
    seconds: float


def costed(operation: Callable[[], Change]) -> tuple[Change, Cost]:
    started = time.perf_counter()
    with metered() as meter:
        change = operation()
    return change, Cost(meter.usage, time.perf_counter() - started + meter.replayed_seconds)


def record(
    traces: TraceStore, state: Progress, change: Change, cost: Cost, node: str | None = None
) -> Update:
    """Appends the change to the trace, and returns what to update in the state."""
    fields = _fields_of_the_run(traces, state, change, cost)
    step = change.step and _charged(change.step, cost)
    line = _present(
        step=step and _news_of(step, state["steps"], change.reply),
        setup=change.setup,
        error=change.error,
        node=node,
    )
    update = {**fields, "trace_bytes": traces.append(fields["run_id"], fields | line)}
    if change.run:
        update |= {"steps": [], "briefing": change.run["briefing"]}
    return update | _present(steps=step and [step], messages=list(change.messages) or None)


def record_call(traces: TraceStore, state: Progress, message: ToolMessage) -> None:
    """Saves one result of a step under way. `state` then points to the end of the trace."""
    run_id = state["run_id"] = _own_trace(traces, state)
    state["trace_bytes"] = traces.append(run_id, {"call": message.model_dump(include=_CALL_FIELDS)})


def _fields_of_the_run(
    traces: TraceStore, state: Progress, change: Change, cost: Cost
) -> dict[str, Any]:
    if change.run:
        opening = {"run_id": new_run_id(), "run": change.run, "bands": {}, **no_conclusion()}
        return opening | {"usage": cost.usage, "seconds": round(cost.seconds, 3)}
    return {
        "run_id": _own_trace(traces, state),
        "usage": total_usage(state["usage"], cost.usage),
        "seconds": round(state["seconds"] + cost.seconds, 3),
        **_present(bands=change.bands, stop_reason=change.stop_reason),
        **(change.conclusion or {}),
    }


def _charged(step: Step, cost: Cost) -> Step:
    seconds = round(step["seconds"] + cost.seconds, 3)
    return {**step, "usage": total_usage(step["usage"], cost.usage), "seconds": seconds}


def _news_of(step: Step, steps: list[Step], reply: Reply | None) -> dict[str, Any]:
    """Its fields that the trace does not have yet."""
    before: Any = next(iter(steps[step["index"] :]), {})
    news = {key: value for key, value in step.items() if (key, value) not in before.items()}
    tokens = {"tokens": reply["tokens"], "token_entropies": reply["entropies"]} if reply else {}
    return {"index": step["index"], **news, **tokens}


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _own_trace(traces: TraceStore, state: Progress) -> str:
    """A run taken up from an earlier checkpoint, or elsewhere, goes on in a trace of its own."""
    run_id, expected = state["run_id"], state["trace_bytes"]
    size = traces.size(run_id)
    if size == expected:
        return run_id
    so_far: dict[str, Any] = {
        key: state.get(key) for key in ("run", "steps", "bands", "usage", "seconds")
    }
    if size > expected:
        so_far = dict(read_trace(traces.path(run_id), expected))
    fork = new_run_id()
    traces.save({**so_far, "run_id": fork, "forked_from": run_id})
    return fork
