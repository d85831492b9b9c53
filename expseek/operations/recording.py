"""Adds an operation's cost to its update, and appends the update to the run's trace."""

import time
from collections.abc import Callable
from typing import Any

from langchain_core.messages import ToolMessage

from expseek.models.meter import metered
from expseek.records import Usage, total_usage
from expseek.state import Progress, Update
from expseek.traces import TraceStore, new_run_id, read_trace

_TRACE_ONLY = ("tokens", "error", "node", "setup")
_NOT_IN_LINE = ("messages", "steps", "tokens", "briefing", "stepping", "finished_calls")
_CALL_FIELDS = {"tool_call_id", "name", "content", "status", "artifact"}


def recorded(traces: TraceStore, state: Progress, operation: Callable[[], Update]) -> Update:
    started = time.perf_counter()
    with metered() as meter:
        update = operation()
    seconds = time.perf_counter() - started + meter.replayed_seconds
    return record(traces, state, update, meter.usage, seconds)


def record_call(traces: TraceStore, state: Progress, message: ToolMessage) -> None:
    """Saves one result of a step under way. `state` then points to the end of the trace."""
    run_id = state["run_id"] = _own_trace(traces, state)
    state["trace_bytes"] = traces.append(run_id, {"call": message.model_dump(include=_CALL_FIELDS)})


def record(
    traces: TraceStore, state: Progress, update: Update, spent: Usage, seconds: float
) -> Update:
    starts = "run" in update
    run_id = update["run_id"] if starts else _own_trace(traces, state)
    update = {**update, "run_id": run_id}
    update["usage"] = spent if starts else total_usage(state["usage"], spent)
    update["seconds"] = round(seconds + (0 if starts else state["seconds"]), 3)
    line = {key: update[key] for key in update if key not in _NOT_IN_LINE}
    for step in update.get("steps", []):
        step["usage"] = total_usage(step["usage"], spent)
        step["seconds"] = round(step["seconds"] + seconds, 3)
        before: Any = next(iter(state["steps"][step["index"] :]), {})
        changes = {key: value for key, value in step.items() if (key, value) not in before.items()}
        line["step"] = {"index": step["index"], **changes, **update.get("tokens", {})}
    update["trace_bytes"] = traces.append(run_id, line)
    return {key: value for key, value in update.items() if key not in _TRACE_ONLY}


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
