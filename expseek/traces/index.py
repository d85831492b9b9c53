"""What can be asked of all runs without opening their files. It follows from those files."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import orjson

from expseek.errors import ExpseekError
from expseek.private import make_file
from expseek.records import follows_guidance
from expseek.settings import StepKind
from expseek.text import clip
from expseek.traces.format import GRADED_BY, SUFFIX, Trace, read_trace

_Result = TypeVar("_Result")
_Rows = dict[str, list[tuple[Any, ...]]]

# Nothing waits for the disk, because an index that is damaged or of another shape is built again.
_SCHEMA = """
PRAGMA synchronous = OFF;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS runs (
    run_id TEXT PRIMARY KEY, stamp TEXT, correct INTEGER, graded_by TEXT, summary BLOB
);
CREATE TABLE IF NOT EXISTS uses (run_id TEXT, entry_id TEXT, PRIMARY KEY (run_id, entry_id));
CREATE INDEX IF NOT EXISTS uses_by_entry ON uses (entry_id);
CREATE TABLE IF NOT EXISTS entropies (
    model TEXT, top_logprobs INTEGER, kind TEXT, run_id TEXT, step INTEGER, entropy REAL,
    PRIMARY KEY (model, top_logprobs, kind, run_id, step)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS entropies_by_run ON entropies (run_id);
"""
_TABLES = ("runs", "uses", "entropies")
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR", "SQLITE_READONLY_DBMOVED")
_RUNS_AT_ONCE = 200
_SUMMARY_CHARS = 300


class Outcome(NamedTuple):
    """How many runs used an entry, and how many of those were graded right and wrong."""

    used: int = 0
    right: int = 0
    wrong: int = 0
    provisional: int = 0
    """How many of the right and wrong ones were graded only by agreement between rollouts."""


class RunSummary(NamedTuple):
    run_id: str
    started: str = ""
    question: str = ""
    answer: str = ""
    status: str = ""
    """The stop reason, `error`, `unfinished`, or why the file cannot be read."""
    correct: bool | None = None
    graded_by: str | None = None
    task: str = ""
    """The same for all runs of one question with the same images."""
    confidence: float | None = None
    supported: bool | None = None
    entropies: Sequence[float | None] = ()
    """The mean of each step."""
    guided: Sequence[int] = ()
    """The indexes of the steps that got guidance."""
    outdated: bool = False

    @property
    def how_graded(self) -> str:
        return GRADED_BY.get(self.graded_by or "", f"by {self.graded_by}")


def summary_of(run_id: str, trace: Trace) -> RunSummary:
    run, steps, grade = trace["run"], trace["steps"], trace.get("grade")
    return RunSummary(
        run_id=run_id,
        started=run["started"] or "",
        question=clip(run["question"], _SUMMARY_CHARS),
        answer=clip(trace.get("answer") or "", _SUMMARY_CHARS),
        status=trace.get("stop_reason") or ("error" if trace.get("error") else "unfinished"),
        correct=grade["correct"] if grade else None,
        graded_by=grade["by"] if grade else None,
        task=hashlib.sha256(orjson.dumps([run["question"], run.get("images")])).hexdigest()[:16],
        confidence=trace.get("confidence"),
        supported=trace.get("supported"),
        entropies=[step["entropy"] and round(step["entropy"], 3) for step in steps],
        guided=[number for number, step in enumerate(steps) if step["guidance"]],
        outdated=trace.get("outdated", False),
    )


def newest_first(runs: Iterable[RunSummary]) -> list[RunSummary]:
    return sorted(runs, key=attrgetter("started"), reverse=True)


def stamp_of(path: Path | os.DirEntry[str]) -> str | None:
    """Changes whenever the file does."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return f"{status.st_size} {status.st_mtime_ns}"


class Index:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / "index.sqlite"

    def refresh(self, run_ids: Collection[str]) -> None:
        """Reads these runs again, and forgets those that have no file."""
        self._using(lambda database: self._refresh(database, list(run_ids)))

    def recent_entropies(
        self, model: str, top_logprobs: int, kind: StepKind, limit: int
    ) -> list[float]:
        query = (
            "SELECT entropy FROM entropies WHERE model = ? AND top_logprobs = ? AND kind = ? "
            "ORDER BY run_id DESC LIMIT ?"
        )
        return [row[0] for row in self._read(query, model, top_logprobs, kind, limit, exact=False)]

    def outcomes(self, entry_ids: Collection[str]) -> dict[str, Outcome]:
        query = (
            "SELECT entry_id, count(*), sum(correct IS 1), sum(correct IS 0), "
            "sum(correct NOT NULL AND graded_by IS 'agreement') "
            "FROM uses JOIN runs USING (run_id) "
            "WHERE entry_id IN (SELECT value FROM json_each(?)) GROUP BY entry_id"
        )
        rows = self._read(query, json.dumps(list(entry_ids)))
        return dict.fromkeys(entry_ids, Outcome()) | {id: Outcome(*rest) for id, *rest in rows}

    def summaries(self) -> list[RunSummary]:
        rows = self._read("SELECT summary FROM runs ORDER BY run_id")
        return newest_first(RunSummary(*orjson.loads(summary)) for (summary,) in rows)

    def discard(self) -> None:
        """Needs no space. The index is built again when it is next read."""
        for path in self._folder.glob(f"{self._path.name}*"):
            path.unlink(missing_ok=True)

    def check(self) -> None:
        self._using(lambda database: database.execute("BEGIN IMMEDIATE"))

    def _read(self, query: str, *values: object, exact: bool = True) -> list[Any]:
        """Unless `exact`, the files are compared with the index only if they never have been."""

        def read(database: sqlite3.Connection) -> list[Any]:
            (complete,) = database.execute("PRAGMA user_version").fetchone()
            if exact or not complete:
                self._catch_up(database)
            if not complete:
                database.execute("PRAGMA user_version = 1")
            return database.execute(query, values).fetchall()

        return self._using(read)

    def _catch_up(self, database: sqlite3.Connection) -> None:
        indexed = set(database.execute("SELECT run_id, stamp FROM runs"))
        with os.scandir(self._folder) as entries:
            files = [entry for entry in entries if entry.name.endswith(SUFFIX)]
        saved = {(file.name.removesuffix(SUFFIX), stamp_of(file)) for file in files}
        self._refresh(database, sorted({run_id for run_id, _ in indexed ^ saved}))

    def _refresh(self, database: sqlite3.Connection, run_ids: list[str]) -> None:
        """Files are read between short transactions, so that no run waits for a rebuild."""
        for start in range(0, len(run_ids), _RUNS_AT_ONCE):
            batch = run_ids[start : start + _RUNS_AT_ONCE]
            found = [_rows(self._folder / f"{run_id}{SUFFIX}") for run_id in batch]
            with database:
                for table in _TABLES:
                    database.executemany(f"DELETE FROM {table} WHERE run_id = ?", zip(batch))
                    if rows := [row for run in found for row in run.get(table, [])]:
                        marks = ", ".join("?" * len(rows[0]))
                        database.executemany(f"REPLACE INTO {table} VALUES ({marks})", rows)

    def _using(self, work: Callable[[sqlite3.Connection], _Result]) -> _Result:
        def attempt() -> _Result:
            make_file(self._path)
            with closing(sqlite3.connect(self._path, timeout=30)) as database:
                database.executescript(_SCHEMA)
                return work(database)

        try:
            return attempt()
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorname", "") not in _DAMAGE:
                raise
        self._path.unlink(missing_ok=True)
        return attempt()


def _rows(path: Path) -> _Rows:
    stamp = stamp_of(path)  # Taken first, so that a line added meanwhile is read next time.
    try:
        return _trace_rows(path.stem, stamp, read_trace(path))
    except FileNotFoundError:
        return {}
    except (ExpseekError, OSError) as error:
        problem = str(error)
    except (KeyError, TypeError, AttributeError):
        problem = f"{path} does not describe a run"
    return {"runs": [_run_row(RunSummary(path.stem, status=problem), stamp)]}


def _run_row(run: RunSummary, stamp: str | None) -> tuple[Any, ...]:
    return run.run_id, stamp, run.correct, run.graded_by, orjson.dumps(tuple(run))


def _trace_rows(run_id: str, stamp: str | None, trace: Trace) -> _Rows:
    run: Any = trace["run"]
    steps: list[Any] = trace["steps"]
    used = [id for step in steps if step["guidance"] for id in step["guidance"]["lessons"]]
    used += (run.get("briefing") or {}).get("used", [])
    used += [run["correction"]["id"]] if "correction" in run else []
    return {
        "runs": [_run_row(summary_of(run_id, trace), stamp)],
        "uses": [(run_id, id) for id in used],
        # Guidance shifts the next step's entropy, so that step is left out.
        "entropies": [
            (run["model"], step["top_logprobs"], step["kind"], run_id, number, step["entropy"])
            for number, step in enumerate(steps)
            if step["entropy"] is not None and not follows_guidance(steps, number)
        ],
    }
