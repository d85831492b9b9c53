"""The knowledge base of one home folder."""

import os
import threading
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from pydantic import ValidationError

from expseek.errors import InputError, ServiceError
from expseek.knowledge.changes import Accepted, Change, Proposal
from expseek.knowledge.database import Database
from expseek.knowledge.embedder import Embedder, Matrix
from expseek.knowledge.journal import Journal, insert_vectors
from expseek.knowledge.records import ENTRY_KINDS, Calibration, Record, digest
from expseek.knowledge.replica import Replica
from expseek.knowledge.snapshot import Scorer, Snapshot
from expseek.knowledge.transaction import Transaction
from expseek.knowledge.vectors import Vectors
from expseek.settings import Settings
from expseek.text import storable

if TYPE_CHECKING:
    from expseek.knowledge.publication import Publication
    from expseek.knowledge.subscription import Subscription


class _Parts(NamedTuple):
    journal: Journal
    vectors: Vectors
    replica: Replica


class _Server(NamedTuple):
    publication: "Publication"
    subscription: "Subscription"


_sharing = threading.Lock()


@lru_cache(maxsize=8)
def _shared_parts(folder: Path, embedder: Embedder, process: int) -> _Parts:
    """Keyed by process as well, so that a forked child does not use its parent's replica."""
    journal = Journal(Database(folder / "journal.sqlite3"))
    vectors = Vectors(journal, embedder)
    return _Parts(journal, vectors, Replica(folder, journal, vectors))


@lru_cache(maxsize=8)
def _shared_server(
    folder: Path, embedder: Embedder, url: str, timeout: float, process: int
) -> _Server:
    from expseek.knowledge.publication import Publication  # Chroma takes a second to import.
    from expseek.knowledge.subscription import Subscription

    publication = Publication(url, timeout, embedder)
    return _Server(publication, Subscription(folder, publication, embedder))


class KnowledgeBase:
    """Safe across threads and processes. Nothing is opened or loaded until it is needed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = settings.home / "knowledge"
        self._embedder = Embedder.from_settings(settings)

    def snapshot(self, revision: int | None = None) -> Snapshot:
        """The latest revision, or the one named. An empty store is at revision 0."""
        journal, scorer = self._source(revision)
        found = journal.latest() if revision is None else journal.revision(revision)
        if found is None:
            raise InputError(
                f"{self._place(journal)} has no revision {revision}: its latest is "
                f"{journal.latest().number}"
            )
        return Snapshot(journal, found, scorer)

    def commit(self, message: str, put: Iterable[Record] = (), remove: Iterable[str] = ()) -> int:
        """Removes ids, then puts records, as one revision. Returns the latest revision."""
        records = [_checked(record) for record in put]
        changes = dict.fromkeys([remove] if isinstance(remove, str) else remove)
        with self.writing(records) as transaction:
            return transaction.revise(message, changes | {record.id: record for record in records})

    def learn(self, change: Change) -> int:
        """Commits all that alters no protected entry, unless a receipt is there already."""
        change = _checked_change(change)
        with self.writing(change.put) as transaction:
            if transaction.received(change.receipts):
                return transaction.latest().number
            return _apply(transaction, change).revision

    def received(self, keys: Iterable[str]) -> set[str]:
        """The keys that are receipts of a change that was learned or accepted."""
        return self.journal.received(keys)

    def propose(self, change: Change, reason: str) -> str:
        """Stores a change without putting it in force. Returns the proposal's id."""
        change = _checked_change(change)
        with self.writing() as transaction:
            return transaction.add_proposal(change, reason)

    def proposals(self) -> list[Proposal]:
        """Those that still wait, oldest first."""
        return self.journal.proposals()

    def accept(self, id: str) -> Accepted:
        """Commits a proposal, but for entries that are protected or have changed since."""
        with self.writing(_proposal(self.journal, id).change.put) as transaction:
            proposal = _proposal(transaction, id)
            transaction.drop_proposal(id)
            since = transaction.difference(proposal.revision, transaction.latest().number)
            return _apply(transaction, proposal.change, keep=since.by_id())

    def reject(self, id: str) -> None:
        with self.writing() as transaction:
            transaction.drop_proposal(_proposal(transaction, id).id)

    @contextmanager
    def draft(self) -> Iterator["Draft"]:
        """A scratch copy in a temporary folder, which ends with the block."""
        self.check_writable()
        with TemporaryDirectory(prefix="expseek-draft-", ignore_cleanup_errors=True) as home:
            draft = Draft(self._settings.changed(home=home, chroma_url=None), self)
            try:
                yield draft
            finally:
                draft._parts().replica.close()

    @contextmanager
    def writing(self, records: Iterable[Record] = ()) -> Iterator[Transaction]:
        """Embeds the records first, so that other writers do not wait for the embedder."""
        journal, vectors, _ = self._parts()
        self.check_writable()
        unsaved = vectors.unsaved(_texts(records))
        with journal.database.transaction() as connection:
            yield Transaction(journal.database, connection)
            insert_vectors(connection, vectors.identity, unsaved)
        if self._server():
            try:
                self.publish()
            except ServiceError as error:
                saved = "the change is saved, and `expseek kb publish` will share it"
                raise ServiceError(f"{error}; {saved}") from error

    def check_writable(self) -> None:
        """Raises in a home that only reads what another publishes."""
        if server := self._server():
            server.publication.check_publisher(self._parts().journal)

    def is_publisher(self) -> bool:
        return self._server() is not None and self.journal is self._parts().journal

    def publish(self) -> int:
        """Gives the Chroma server the revisions that it lacks. Returns its latest."""
        if not (server := self._server()):
            raise InputError("name the Chroma server to publish to with --chroma-url")
        journal, vectors, _ = self._parts()
        return server.publication.publish(journal, vectors)

    @property
    def journal(self) -> Journal:
        """The home's own, or in a home that reads from a Chroma server, the copy of that one."""
        return self._source()[0]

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
            f"revision {snapshot.revision} in {self._place(self.journal)} ({counts}); "
            f"{self._embedder.model}, {dimensions} dimensions"
        )

    def _source(self, revision: int | None = None) -> tuple[Journal, Scorer]:
        own, _, replica = self._parts()
        server = self._server()
        if server and server.subscription.source(own, revision) is server.subscription.cache:
            return server.subscription.cache, server.subscription.scores
        return own, replica.scores

    def _place(self, journal: Journal) -> str:
        is_own = journal is self._parts().journal
        return str(self._folder if is_own else self._settings.chroma_url)

    def _server(self) -> _Server | None:
        url, timeout = self._settings.chroma_url, self._settings.timeout
        if url is None:
            return None
        with _sharing:
            return _shared_server(self._folder, self._embedder, url, timeout, os.getpid())

    def _parts(self) -> _Parts:
        with _sharing:
            return _shared_parts(self._folder, self._embedder, os.getpid())


class Draft(KnowledgeBase):
    """Starts as a copy of `original`. Settings with its `home` open it too."""

    def __init__(self, settings: Settings, original: KnowledgeBase) -> None:
        super().__init__(settings)
        self.home = settings.home
        self._original = original
        original.journal.database.copy_to(self.journal.database.path)
        self._start = self.journal.latest().number
        self._old_receipts = self.journal.receipts()

    def net_change(self, message: str) -> Change:
        """All that it has gained. The original gets the vectors, so as not to embed again."""
        change = self.journal.difference(self._start, self.journal.latest().number, message)
        identity = self._embedder.identity
        if vectors := self.journal.vectors(identity, map(digest, _texts(change.put))):
            self._original.journal.keep_vectors(identity, vectors)
        receipts = sorted(self.journal.receipts() - self._old_receipts)
        return change.model_copy(update={"receipts": tuple(receipts)})


def _apply(transaction: Transaction, change: Change, keep: Container[str] = ()) -> Accepted:
    transaction.add_receipts(change.receipts)
    for proposal in transaction.proposals():  # One from the same runs would teach them twice.
        if set(proposal.change.receipts) & set(change.receipts):
            transaction.drop_proposal(proposal.id)
    wanted = change.by_id()
    present = transaction.records(transaction.latest().number, wanted)
    protected = {id for id, r in present.items() if not isinstance(r, Calibration) and r.protected}
    altered = {id: record for id, record in wanted.items() if record != present.get(id)}
    allowed = {id: new for id, new in altered.items() if id not in protected and id not in keep}
    left_out = [id for id in altered if id not in allowed]
    return Accepted(transaction.revise(change.message, allowed), left_out)


def _proposal(journal: Journal, id: str) -> Proposal:
    for proposal in journal.proposals():
        if proposal.id == id:
            return proposal
    raise InputError(f"there is no proposal {id}: see expseek kb proposals")


def _texts(records: Iterable[Record]) -> list[str]:
    return [record.text for record in records if not isinstance(record, Calibration)]


def _checked_change(change: Change) -> Change:
    checked = {"message": storable(change.message), "put": tuple(map(_checked, change.put))}
    return change.model_copy(update=checked)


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
