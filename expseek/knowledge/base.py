"""The knowledge base of one home folder."""

import os
import threading
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from expseek.errors import InputError
from expseek.knowledge.embedder import Embedder, Matrix
from expseek.knowledge.journal import Journal
from expseek.knowledge.records import ENTRY_KINDS, Calibration, Record
from expseek.knowledge.replica import Replica
from expseek.knowledge.snapshot import Snapshot
from expseek.knowledge.vectors import Vectors
from expseek.settings import Settings


class _Parts(NamedTuple):
    journal: Journal
    vectors: Vectors
    replica: Replica


_sharing = threading.Lock()


@lru_cache(maxsize=8)
def _shared_parts(folder: Path, embedder: Embedder, process: int) -> _Parts:
    """Keyed by process as well, so that a forked child does not use its parent's replica."""
    journal = Journal(folder / "journal.sqlite3")
    vectors = Vectors(journal, embedder)
    return _Parts(journal, vectors, Replica(folder, journal, vectors))


class KnowledgeBase:
    """Safe across threads and processes. Nothing is opened or loaded until it is needed."""

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.home / "knowledge"
        self._embedder = Embedder.from_settings(settings)

    def snapshot(self, revision: int | None = None) -> Snapshot:
        """The latest revision, or the one named. An empty store is at revision 0."""
        journal, _, replica = self._parts()
        found = journal.latest() if revision is None else journal.revision(revision)
        if found is None:
            raise InputError(
                f"{self._folder} has no revision {revision}: its latest is "
                f"{journal.latest().number}"
            )
        return Snapshot(journal, found, replica)

    def commit(self, message: str, put: Iterable[Record] = (), remove: Iterable[str] = ()) -> int:
        """Removes ids, then puts records, as one revision. Returns the latest revision."""
        journal, vectors, _ = self._parts()
        records = {record.id: record for record in map(_checked, put)}
        texts = [r.text for r in records.values() if not isinstance(r, Calibration)]
        changes = dict.fromkeys([remove] if isinstance(remove, str) else remove) | records
        return journal.commit(message, changes, self._embedder.identity, vectors.unsaved(texts))

    def embed(self, texts: Iterable[str]) -> Matrix:
        """One row of unit length for each text."""
        return self._parts().vectors.embed(list(texts))

    def check(self) -> str:
        """Tries the journal, the embedder and the collections, and describes the store."""
        journal, vectors, _ = self._parts()
        journal.database.verify()
        dimensions = vectors.fresh(["check"]).shape[1]
        snapshot = self.snapshot()
        snapshot.search("check")
        counts = ", ".join(f"{snapshot.count(kind)} {kind}" for kind in ENTRY_KINDS)
        return (
            f"revision {snapshot.revision} in {self._folder} ({counts}); "
            f"{self._embedder.model}, {dimensions} dimensions"
        )

    def _parts(self) -> _Parts:
        with _sharing:
            return _shared_parts(self._folder, self._embedder, os.getpid())


def _checked(record: Record) -> Record:
    """`model_copy` validates nothing, and the journal must hold only what it can read back."""
    try:
        record = record.model_validate(dict(record))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"cannot store {record.id}: {first['loc'][0]}: {first['msg']}") from None
    if not isinstance(record, Calibration) and record.origin == "starter":
        raise InputError(f"{record.id} is a starter entry: give your copy another origin")
    return record
