"""This process's Chroma collections, which follow the journal and answer for any revision."""

import errno
import itertools
import shutil
import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from filelock import Timeout
from pydantic import BaseModel, ValidationError

from expseek.knowledge.chroma import Collections, ReplicaError
from expseek.knowledge.database import FORMAT_VERSION, store_errors
from expseek.knowledge.embedder import Matrix
from expseek.knowledge.journal import Journal
from expseek.knowledge.records import EntryKind, digest, starter_triplets
from expseek.knowledge.snapshot import Contents
from expseek.knowledge.vectors import Vectors
from expseek.private import close_all_to_others, make_folder, private_lock

_ENTRIES_AT_ONCE = 2000
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)


class Replica:
    """Holds the newest revision searched so far. Searches of older ones correct for the change."""

    def __init__(self, store: Path, journal: Journal, vectors: Vectors) -> None:
        self._store = store
        self._journal = journal
        self._vectors = vectors
        self._lock = threading.Lock()
        self._held: Contents | None = None
        self._resources = ExitStack()
        weakref.finalize(self, self._resources.close).atexit = False

    def scores(
        self, wanted: Contents, text: str, kinds: Sequence[EntryKind], limit: int
    ) -> dict[str, float]:
        query = self._vectors.embed([text])[0]
        with self._lock, store_errors(self._store / "chroma"):
            try:
                return self._scores(wanted, query, kinds, limit)
            except ReplicaError:
                self._held = None
                self._folder.unseal()
                return self._scores(wanted, query, kinds, limit)
            except OSError as error:
                if error.errno not in _READ_ONLY:
                    raise
        # Chroma cannot open a folder without writing to it.
        return self._vectors.cosines([e for kind in kinds for e in wanted.entries(kind)], query)

    def close(self) -> None:
        with self._lock:
            self._held = None
            self._resources.close()

    def _scores(
        self, wanted: Contents, query: Matrix, kinds: Sequence[EntryKind], limit: int
    ) -> dict[str, float]:
        held = self._reach(wanted, query)
        newer = held.missing_from(wanted)
        scores: dict[str, float] = {}
        for kind in kinds:
            hidden = {entry.id for entry in newer if entry.kind == kind}
            if count := min(limit + len(hidden), held.count(kind)):
                nearest = self._collections.nearest(kind, query, count)
                scores |= {id: score for id, score in nearest.items() if id not in hidden}
        dropped = [entry for entry in wanted.missing_from(held) if entry.kind in kinds]
        return scores | self._vectors.cosines(dropped, query)

    def _reach(self, wanted: Contents, probe: Matrix) -> Contents:
        """Brings the collections to `wanted`, unless they are past it. Returns what they hold."""
        held = self._held and self._contents(self._held.revision, self._held.token)
        if held and held.revision >= wanted.revision:
            return held
        self._held = None
        if not (held and self._folder.intact_seal()):
            held = self._open()
        if held and held.revision >= wanted.revision:
            wanted = held
        added = wanted.missing_from(held) if held else wanted.entries()
        self._folder.unseal()
        self._collections.delete(held.missing_from(wanted) if held else [])
        for start in range(0, len(added), _ENTRIES_AT_ONCE):
            batch = added[start : start + _ENTRIES_AT_ONCE]
            self._collections.add(batch, self._vectors.embed([e.text for e in batch], save=True))
        self._collections.load(probe)
        self._folder.seal(wanted.revision, wanted.token, _starters_digest())
        self._held = wanted
        return wanted

    def _open(self) -> Contents | None:
        """Claims a folder and returns what it holds, emptying one that cannot be trusted."""
        self._resources.close()
        self._folder = ReplicaFolder(self._store, self._vectors.identity)
        self._resources.callback(self._folder.release)
        seal = self._folder.intact_seal()
        held = None
        if seal and seal.starters == _starters_digest():
            held = self._contents(seal.revision, seal.token)
        if held is None:
            self._folder.empty()
        self._folder.unseal()
        self._collections = Collections(self._folder.path, self._resources)
        return held

    def _contents(self, number: int, token: str) -> Contents | None:
        """None if the journal was replaced by one that does not have that revision."""
        revision = self._journal.revision(number)
        return Contents(self._journal, revision) if revision and revision.token == token else None


def _starters_digest() -> str:
    return digest(FORMAT_VERSION, [each.model_dump() for each in starter_triplets().values()])


class Seal(BaseModel):
    """What a finished write left in the folder."""

    revision: int
    token: str
    starters: str
    files: dict[str, tuple[int, int]]


class ReplicaFolder:
    """The first folder for this embedder that no other process holds."""

    def __init__(self, store: Path, embedder: str) -> None:
        # Locks end with the process, and lie apart so that deleting the replicas frees none.
        make_folder(store / "locks")
        for slot in itertools.count():
            name = f"{embedder}-{slot}"
            self._lock = private_lock(store / "locks" / name)
            try:
                self._lock.acquire(blocking=False)
            except Timeout:
                continue
            self.path = store / "chroma" / name
            self._seal = self.path / "seal.json"
            return

    def intact_seal(self) -> Seal | None:
        """None if a write was cut short, or if any file has changed or gone since."""
        try:
            seal = Seal.model_validate_json(self._seal.read_bytes())
            return seal if seal.files == self._files() else None
        except (OSError, ValidationError):
            return None

    def unseal(self) -> None:
        self._seal.unlink(missing_ok=True)

    def seal(self, revision: int, token: str, starters: str) -> None:
        seal = Seal(revision=revision, token=token, starters=starters, files=self._files())
        self._seal.write_text(seal.model_dump_json(), "utf-8")
        close_all_to_others(self.path)

    def empty(self) -> None:
        if self.path.is_dir():
            shutil.rmtree(self.path)
        self.path.unlink(missing_ok=True)
        make_folder(self.path)

    def release(self) -> None:
        self._lock.release()

    def _files(self) -> dict[str, tuple[int, int]]:
        files = (file for file in self.path.rglob("*") if file.is_file() and file != self._seal)
        stats = {file.relative_to(self.path).as_posix(): file.stat() for file in files}
        return {name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()}
