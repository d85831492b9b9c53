"""A saved run: one JSON Lines file, appended to as the run goes.

The first line holds the format version, the run and its settings. Each later line updates it:
`step` is merged into the step of that index, `call` joins the `finished_calls` of the step under
way, and every other key replaces the value before it.
"""

import secrets
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NotRequired, cast
from urllib.parse import urlsplit

import orjson
from typing_extensions import TypedDict

from expseek.errors import InputError, StoreError
from expseek.records import Bands, Citation, Run, Step, StopReason, Usage, latest_answer
from expseek.settings import STORAGE_OPTIONS, Settings, flag

FORMAT = "expseek-trace"
VERSION = 1
SUFFIX = ".jsonl"

_LEFT_OUT = "(left out)"
_RECORDED = {name for name in Settings.model_fields if not name.endswith("_key")} - {
    *STORAGE_OPTIONS,
    "server",
}


class TracedStep(Step):
    tokens: NotRequired[list[str]]
    token_entropies: NotRequired[list[float] | None]


class Grade(TypedDict):
    correct: bool | None
    """None when the run is unscored: nothing may be learned from it."""
    by: Literal[
        "equality", "judge", "metric", "recorded", "feedback", "agreement", "unscored", "match"
    ]
    """Only 0.1.0 wrote `match`, by which an answer was right if it contained a gold one."""
    gold: list[str]
    reason: str
    score: NotRequired[float]
    """From 0 to 1, as the user's metric gave it. `reason` then holds the metric's words."""


GRADED_BY = {
    "equality": "by equality",
    "judge": "by the judge",
    "metric": "by the metric",
    "recorded": "as recorded",
    "feedback": "by feedback",
    "agreement": "provisional",
    "match": "by containing a gold answer",
}
"""How a grade was made, in words."""


class Trace(TypedDict):
    run_id: str
    run: Run
    steps: list[TracedStep]
    usage: Usage
    seconds: NotRequired[float]
    bands: NotRequired[Bands]
    node: NotRequired[str]
    """The graph's latest finished node."""
    setup: NotRequired[dict[str, Any]]
    """The settings without keys, and the names of any own tools. Absent for a host's agent."""
    finished_calls: NotRequired[list[dict[str, Any]]]
    forked_from: NotRequired[str]
    forked_at: NotRequired[int]
    """How many steps `expseek fork` kept."""
    error: NotRequired[str]
    stop_reason: NotRequired[StopReason | None]
    answer: NotRequired[str]
    answer_step: NotRequired[int | None]
    withheld: NotRequired[str | None]
    supported: NotRequired[bool | None]
    confidence: NotRequired[float | None]
    citations: NotRequired[list[Citation]]
    grade: NotRequired[Grade]
    earlier_grades: NotRequired[dict[str, bool]]
    """Whether each answer that the run did not end with was right, by its step's index."""
    outdated: NotRequired[bool]
    """`learn` has run its task again under other conditions, so it teaches nothing."""
    oldest_reply: NotRequired[float]
    """When the oldest cached reply in a rollout was first given, in seconds since 1970."""
    wrong_steps: NotRequired[list[int]]
    """The knowledge model's verdicts on a failed run: the indexes of the steps that went wrong."""


def plain_steps(trace: Trace) -> list[Step]:
    """Without their tokens, as a run's state holds them."""
    return [
        cast(Step, {key: value for key, value in step.items() if key in Step.__annotations__})
        for step in trace["steps"]
    ]


def without_tokens(trace: Trace) -> Trace:
    """For holding many runs: tokens take most of the memory."""
    return cast(Trace, {**trace, "steps": plain_steps(trace)})


def answer_grades(trace: Trace) -> dict[int, bool]:
    """Whether each answer step was right, by index, as far as that is known."""
    correct = trace["grade"]["correct"] if "grade" in trace else None
    if correct is None:
        return {}
    if trace.get("withheld") and trace["grade"]["by"] != "feedback":
        return {int(index): right for index, right in trace.get("earlier_grades", {}).items()}
    others = trace.get("earlier_grades", {})
    final = trace.get("withheld") or trace.get("answer") or latest_answer(list(trace["steps"]))
    graded = {
        step["index"]: correct if step["answer"] == final else others.get(str(step["index"]))
        for step in trace["steps"]
        if step["answer"]
    }
    return {index: right for index, right in graded.items() if right is not None}


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"


def read_trace(path: Path, size: int | None = None) -> Trace:
    """The run as far as it got, or as it stood when its file had `size` bytes."""
    return parse_trace(path.read_bytes()[:size], str(path))


def parse_trace(data: bytes, path: str) -> Trace:
    *lines, _unfinished = data.split(b"\n")
    trace: dict[str, Any] = {"steps": []}
    for number, line in enumerate(lines, 1):
        try:
            update = orjson.loads(line)
            if update.get("version", 0) > VERSION:
                raise StoreError(f"{path} was written by a newer expseek: upgrade to open it")
            if step := update.pop("step", None):
                earlier = trace["steps"][step["index"] :]
                trace["steps"][step["index"] :] = [{**earlier[0], **step} if earlier else step]
                trace.pop("finished_calls", None)
            if call := update.pop("call", None):
                trace.setdefault("finished_calls", []).append(call)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise InputError(f"{path}, line {number}: not a line of an expseek trace") from None
        trace |= update
    if trace.get("format") != FORMAT:
        raise InputError(f"{path} is not an expseek trace")
    for key in ("wrong_steps", "error"):
        if trace.get(key) is None:  # A null withdraws it.
            trace.pop(key, None)
    return cast(Trace, trace)


def encode(run_id: str, updates: list[dict[str, Any]], *, starts: bool) -> bytes:
    if starts:
        head = {"format": FORMAT, "version": VERSION, **updates[0], "run_id": run_id}
        updates = [head, *updates[1:]]
    return b"".join(orjson.dumps(update) + b"\n" for update in updates)


def setup_of(settings: Settings, own_tools: list[str] | None = None) -> dict[str, Any]:
    unset = {"max_tokens"} - settings.model_fields_set  # Given again, it would uncap a tiny model.
    values = settings.model_dump(mode="json", include=_RECORDED - unset)
    setup = {
        name: _LEFT_OUT if _may_hold_a_key(name, value) else value for name, value in values.items()
    }
    return setup if own_tools is None else {**setup, "tool_names": own_tools}


def settings_of(trace: Trace, current: Settings, given: Collection[str]) -> Settings:
    """The run's settings, but for those `given` now.

    An address that is set now fills in for one that is not recorded.
    """
    if "setup" not in trace:
        raise InputError(
            f"the run {trace['run_id']} was made by another program's agent or tools, "
            "so only that program can run it on"
        )
    wanted = _RECORDED.difference(given)
    recorded = {name: value for name, value in trace["setup"].items() if name in wanted}
    if "model_size" not in trace["setup"] and recorded.get("guidance") == "written":
        recorded["guidance"] = "auto"  # What 0.1.0 meant by it.
    for name in sorted(recorded):
        now = name.endswith("_url") and getattr(current, name)
        # The keys that are set now belong to the new address, and the run's text to the old one.
        if now and (then := recorded.pop(name)) not in (None, _LEFT_OUT, now):
            raise InputError(
                f"the run used {then}, and the environment sets another address: "
                f"choose one with {flag(name)}"
            )
    # The default address would send the run to a service that the user never chose.
    if missing := [flag(name) for name, value in recorded.items() if value == _LEFT_OUT]:
        raise InputError(
            f"give {' and '.join(missing)} again: an address that may hold a key is not recorded"
        )
    settings = current.changed(**recorded)
    if settings.model != trace["run"]["model"]:
        raise InputError(
            f"a run keeps its model, here {trace['run']['model']}: ask again to use another"
        )
    return settings


def _may_hold_a_key(name: str, value: Any) -> bool:
    if not (name.endswith("_url") and value):
        return False
    parts = urlsplit(value)
    return bool("@" in parts.netloc or parts.query or parts.fragment)
