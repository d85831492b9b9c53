"""Adds a node's cost to its update, and appends the update to the run's trace."""

from typing import Any

from expseek.records import Usage, total_usage
from expseek.state import State, Update
from expseek.traces import TraceStore, new_run_id, read_trace

_TRACE_ONLY = ("tokens", "error")
_NOT_IN_LINE = ("messages", "steps", "tokens", "briefing")


def record(
    traces: TraceStore, state: State, update: Update, spent: Usage, seconds: float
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


def _own_trace(traces: TraceStore, state: State) -> str:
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
