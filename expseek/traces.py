"""Saved runs: one JSON Lines file each, appended to as the run goes, and an index of them.

The first line holds the format version and the run. Each later line updates it: `step` is merged
into the step of that index, and every other key replaces the value before it.
"""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NotRequired, cast

import orjson
from typing_extensions import TypedDict

from expseek.errors import InputError, StoreError
from expseek.records import Bands, Citation, Run, Step, StopReason, Usage, follows_guidance
from expseek.settings import StepKind

FORMAT = "expseek-trace"
VERSION = 1

_SCHEMA = """
CREATE TABLE IF NOT EXISTS entropies (
    model TEXT, top_logprobs INTEGER, kind TEXT, run_id TEXT, step INTEGER, entropy REAL,
    PRIMARY KEY (model, top_logprobs, kind, run_id, step)
) WITHOUT ROWID
"""


class TracedStep(Step):
    tokens: NotRequired[list[str]]
    token_entropies: NotRequired[list[float] | None]


class Grade(TypedDict):
    correct: bool | None
    """None when the run is unscored: nothing may be learned from it."""
    by: Literal["match", "judge", "recorded", "feedback", "agreement", "unscored"]
    gold: list[str]
    reason: str


class Trace(TypedDict):
    run_id: str
    run: Run
    steps: list[TracedStep]
    usage: Usage
    bands: NotRequired[Bands]
    forked_from: NotRequired[str]
    error: NotRequired[str]
    stop_reason: NotRequired[StopReason | None]
    answer: NotRequired[str]
    confidence: NotRequired[float | None]
    citations: NotRequired[list[Citation]]
    grade: NotRequired[Grade]
    wrong_steps: NotRequired[list[int]]
    """The knowledge model's verdicts on a failed run: the indexes of the steps that went wrong."""


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"


def read_trace(path: Path, size: int | None = None) -> Trace:
    """The run as far as it got, or as it stood when its file had `size` bytes."""
    *lines, _unfinished = path.read_bytes()[:size].split(b"\n")
    trace: dict[str, Any] = {"steps": []}
    for number, line in enumerate(lines, 1):
        try:
            update = orjson.loads(line)
            if step := update.pop("step", None):
                earlier = trace["steps"][step["index"] :]
                trace["steps"][step["index"] :] = [{**earlier[0], **step} if earlier else step]
        except (ValueError, TypeError, KeyError, AttributeError):
            raise InputError(f"{path}, line {number}: not a line of an expseek trace") from None
        trace |= update
        if trace.get("version", 0) > VERSION:
            raise StoreError(f"{path} was written by a newer expseek: upgrade to open it")
    if trace.get("format") != FORMAT:
        raise InputError(f"{path} is not an expseek trace")
    return cast(Trace, trace)


class TraceStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, run_id: str) -> Path:
        return self.folder / f"{Path(run_id).name}.jsonl"

    def size(self, run_id: str) -> int:
        path = self.path(run_id)
        return path.stat().st_size if path.exists() else 0

    def append(self, run_id: str, *updates: dict[str, Any]) -> int:
        """Returns the file's new size."""
        with self._writing(), self.path(run_id).open("ab") as file:
            lines = list(updates)
            if file.tell() == 0:
                lines[0] = {"format": FORMAT, "version": VERSION, **lines[0], "run_id": run_id}
            file.write(b"".join(orjson.dumps(line) + b"\n" for line in lines))
            return file.tell()

    def save(self, trace: dict[str, Any]) -> int:
        """Write a whole run at once."""
        head = {key: value for key, value in trace.items() if key != "steps"}
        return self.append(trace["run_id"], head, *({"step": step} for step in trace["steps"]))

    def index(self, run_id: str, model: str, steps: list[Step]) -> None:
        """Note a finished run's entropies. Guidance shifts the next step's, so it is left out."""
        rows = [
            (model, step["top_logprobs"], step["kind"], run_id, step["index"], step["entropy"])
            for step in steps
            if step["entropy"] is not None and not follows_guidance(steps, step["index"])
        ]
        if rows:
            with self._database() as database, database:
                database.executemany("REPLACE INTO entropies VALUES (?, ?, ?, ?, ?, ?)", rows)

    def recent_entropies(
        self, model: str, top_logprobs: int, kind: StepKind, limit: int
    ) -> list[float]:
        with self._database() as database:
            rows = database.execute(
                "SELECT entropy FROM entropies WHERE model = ? AND top_logprobs = ? AND kind = ? "
                "ORDER BY run_id DESC LIMIT ?",
                (model, top_logprobs, kind, limit),
            )
            return [entropy for (entropy,) in rows]

    def check(self) -> None:
        with self._database() as database:
            database.execute("BEGIN IMMEDIATE")

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with (
            self._writing(),
            closing(sqlite3.connect(self.folder / "index.sqlite", timeout=30)) as database,
        ):
            database.execute(_SCHEMA)
            yield database

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            yield
        except (OSError, sqlite3.Error) as error:
            raise StoreError(
                f"cannot save traces in {self.folder} ({error}): mend it, or choose another --home"
            ) from error
