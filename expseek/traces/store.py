"""The folder of saved runs. Safe across threads and processes."""

import os
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock

from expseek.errors import InputError, StoreError
from expseek.private import FILE_MODE, make_folder, open_file
from expseek.settings import StepKind
from expseek.traces.format import SUFFIX, Trace, encode, read_trace
from expseek.traces.index import Index, Outcome, RunSummary
from expseek.traces.prefixes import complete

LOCK = "write.lock"
_UNFINISHED = "unfinished.tmp"


class TraceStore:
    def __init__(self, folder: Path, trim: Callable[[Collection[str]], None] | None = None) -> None:
        """`trim` makes room when runs end, and is told which."""
        self.folder = folder
        self._trim = trim
        self._index = Index(folder)
        self._turn = threading.Lock()

    def path(self, run_id: str) -> Path:
        return self.folder / f"{Path(run_id).name}{SUFFIX}"

    def size(self, run_id: str) -> int:
        path = self.path(run_id)
        return path.stat().st_size if path.exists() else 0

    def run_ids(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob(f"*{SUFFIX}"))

    def resolve(self, prefix: str) -> str:
        """The id of the one run that starts so."""
        return complete(prefix, self.run_ids(), "run", "traces list")

    def get(self, run_id: str, size: int | None = None) -> Trace | None:
        """The run, or as it stood when its file had `size` bytes."""
        with self._failures():
            try:
                return read_trace(self.path(run_id), size)
            except FileNotFoundError:
                return None

    def append(self, run_id: str, *updates: dict[str, Any]) -> int:
        """Returns the file's new size."""
        with self._only_writer():
            return self._append(run_id, list(updates))

    def note(self, run_id: str, update: dict[str, Any]) -> None:
        """Adds to a saved run, such as its `grade`. `wrong_steps` of None clears them."""
        with self._only_writer():
            if self.get(run_id) is None:
                raise InputError(f"there is no run {run_id} in {self.folder}")
            self._append(run_id, [update])
        self.index(run_id)

    def save(self, trace: Mapping[str, Any]) -> None:
        """Writes a whole run in place of any with its id, or changes nothing."""
        head = {key: value for key, value in trace.items() if key != "steps"}
        updates = [head, *({"step": step} for step in trace["steps"])]
        unfinished = self.folder / _UNFINISHED
        with self._only_writer():
            with open_file(unfinished, "wb") as file:
                file.write(encode(trace["run_id"], updates, starts=True))
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(self.path(trace["run_id"]))

    def put(self, trace: Trace) -> None:
        """Saves a finished run, and indexes it."""
        self.save(trace)
        self.index(trace["run_id"])

    def delete(self, run_ids: Collection[str]) -> None:
        """Works on a full disk, where neither a lock nor the index can be written."""
        with ExitStack() as writing:
            with suppress(StoreError):
                writing.enter_context(self._only_writer())
            for path in (*map(self.path, run_ids), self.folder / _UNFINISHED):
                path.unlink(missing_ok=True)
        try:
            self._index.refresh(run_ids)
        except (OSError, sqlite3.Error):
            self._index.discard()

    def clear(self) -> None:
        self.delete(self.run_ids())
        self._index.discard()

    def index(self, *run_ids: str) -> None:
        with self._failures():
            self._index.refresh([self.path(run_id).stem for run_id in run_ids])
        if self._trim:
            self._trim(run_ids)

    def summaries(self) -> list[RunSummary]:
        """Every run, newest first."""
        with self._failures():
            return self._index.summaries()

    def outcomes(self, entry_ids: Collection[str]) -> dict[str, Outcome]:
        """For every id, also one that no run has used."""
        with self._failures():
            return self._index.outcomes(entry_ids)

    def recent_entropies(
        self, model: str, top_logprobs: int, kind: StepKind, limit: int
    ) -> list[float]:
        with self._failures():
            return self._index.recent_entropies(model, top_logprobs, kind, limit)

    def check(self) -> None:
        with self._failures():
            self._index.check()

    def _append(self, run_id: str, updates: list[dict[str, Any]]) -> int:
        with open_file(self.path(run_id), "a+b") as file:
            size = _drop_torn_line(file)
            return size + file.write(encode(run_id, updates, starts=size == 0))

    @contextmanager
    def _only_writer(self) -> Iterator[None]:
        """Threads queue first, because waiting for the file's lock means polling it."""
        # A lock that is kept refuses a forked process.
        lock = FileLock(self.folder / LOCK, mode=FILE_MODE)
        with self._turn, self._failures(), lock.acquire(60, 0.002):
            yield

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            make_folder(self.folder)
            yield
        except (OSError, sqlite3.Error) as error:
            raise StoreError(
                f"cannot save traces in {self.folder} ({error}): mend it, or choose another --home"
            ) from error


def _drop_torn_line(file: BinaryIO) -> int:
    """Cuts off what a killed writer left of its last line. Returns the file's size."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - 1, 0))
    if file.read(1) in (b"", b"\n"):
        return size
    file.seek(0)
    return file.truncate(file.read().rfind(b"\n") + 1)
