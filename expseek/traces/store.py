"""Where runs are saved: a folder that threads and processes share, or its stand-ins in memory."""

import os
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from cachetools import LRUCache

from expseek.errors import InputError, StoreError
from expseek.private import make_folder, open_file, private_lock
from expseek.settings import StepKind
from expseek.traces.format import SUFFIX, Trace, encode, parse_trace, read_trace
from expseek.traces.index import Index, Outcome, RunSummary

LOCK = "write.lock"
_UNFINISHED = "unfinished.tmp"

_RUNS_AT_ONCE = 10_000
_STEPS_REMEMBERED = 5000
# Not 0, so that a run that goes on with traces switched on begins a whole trace of its own.
_ANY_SIZE = 1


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
        lock = private_lock(self.folder / LOCK)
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


class HeldTraces(TraceStore):
    """Keeps each run in memory until it is taken."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._held: dict[str, bytearray] = {}

    def size(self, run_id: str) -> int:
        return len(self._held.get(run_id, b""))

    def append(self, run_id: str, *updates: dict[str, Any]) -> int:
        lines = self._held.setdefault(run_id, bytearray())
        lines.extend(encode(run_id, list(updates), starts=not lines))
        return len(lines)

    def index(self, *run_ids: str) -> None:
        """There is no file to index."""

    def take(self, run_id: str) -> Trace:
        return parse_trace(bytes(self._held.pop(run_id)), run_id)


class NoHistory(TraceStore):
    """Gives provisional bands nothing to go by."""

    def recent_entropies(
        self, model: str, top_logprobs: int, kind: StepKind, limit: int
    ) -> list[float]:
        return []


class NoTraces(TraceStore):
    """Keeps only the entropies that provisional bands need, in memory."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._models = LRUCache[str, str](_RUNS_AT_ONCE)
        self._guided = LRUCache[str, int](_RUNS_AT_ONCE)
        self._entropies = deque[tuple[tuple[str | None, int, str], float]](maxlen=_STEPS_REMEMBERED)

    def size(self, run_id: str) -> int:
        return _ANY_SIZE

    def get(self, run_id: str, size: int | None = None) -> Trace | None:
        return None

    def append(self, run_id: str, *updates: dict[str, Any]) -> int:
        with self._turn:
            for update in updates:
                if "run" in update:
                    self._models[run_id] = update["run"]["model"]
                if "step" in update:
                    self._measure(run_id, update["step"])
        return _ANY_SIZE

    def save(self, trace: Mapping[str, Any]) -> None:
        """Nothing is saved."""

    def index(self, *run_ids: str) -> None:
        """There is no file to index."""

    def recent_entropies(
        self, model: str, top_logprobs: int, kind: StepKind, limit: int
    ) -> list[float]:
        wanted = model, top_logprobs, kind
        with self._turn:
            recent = [entropy for origin, entropy in reversed(self._entropies) if origin == wanted]
        if self.folder.is_dir():
            recent += super().recent_entropies(*wanted, limit)
        return recent[:limit]

    def _measure(self, run_id: str, changes: dict[str, Any]) -> None:
        """Guidance shifts the next step's entropy, so that step is left out."""
        is_measured = changes.get("entropy") is not None and "kind" in changes
        if is_measured and self._guided.get(run_id) != changes["index"] - 1:
            origin = self._models.get(run_id), changes["top_logprobs"], changes["kind"]
            self._entropies.append((origin, changes["entropy"]))
        if changes.get("guidance"):
            self._guided[run_id] = changes["index"]


def complete(prefix: str, ids: Iterable[str], noun: str, listing: str) -> str:
    """The one id that starts so. `listing` is the command that shows them."""
    prefix = prefix.strip()
    found = sorted({id for id in ids if prefix and id.startswith(prefix)})
    if not found:
        raise InputError(f"there is no {noun} {prefix!r}: see expseek {listing}")
    if len(found) > 1 and prefix not in found:
        raise InputError(
            f"{len(found)} ids start with {prefix!r}, such as {found[0]} and {found[1]}: "
            "give more of the one you mean"
        )
    return found[0]
