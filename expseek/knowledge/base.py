"""The knowledge base of one home folder."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from expseek.errors import InputError, ServiceError
from expseek.knowledge.changes import Accepted, Change, Proposal, checked
from expseek.knowledge.database import Database, store_errors
from expseek.knowledge.embedder import Embedder, Matrix
from expseek.knowledge.journal import Journal, Transaction
from expseek.knowledge.records import ENTRY_KINDS, Record, digest, searched_texts
from expseek.knowledge.replica import Replica
from expseek.knowledge.snapshot import Scorer, Snapshot
from expseek.knowledge.vectors import Vectors
from expseek.private import clear_abandoned, close_if_open, close_to_others, scratch_folder
from expseek.settings import Settings

if TYPE_CHECKING:
    from expseek.distributed.publishing import Subscription

_sharing = threading.Lock()


class KnowledgeBase:
    """Safe across threads and processes. Nothing is opened or loaded until it is needed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.home = settings.home
        self._folder = settings.home / "knowledge"
        self._drafts = self._folder / "drafts"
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
        records = [checked(record) for record in put]
        changes = dict.fromkeys([remove] if isinstance(remove, str) else remove)
        with self.writing(records) as transaction:
            return transaction.revise(message, changes | {record.id: record for record in records})

    def learn(self, change: Change) -> int:
        """Commits all that alters no protected entry, unless a receipt is there already."""
        change = change.checked()
        with self.writing(change.put) as transaction:
            if transaction.received(change.receipts):
                return transaction.latest().number
            return transaction.apply(change).revision

    def received(self, keys: Iterable[str]) -> set[str]:
        """The keys that are receipts of a change that was learned or accepted."""
        return self.journal.received(keys)

    def propose(self, change: Change, reason: str) -> str:
        """Stores a change without putting it in force. Returns the proposal's id."""
        change = change.checked()
        with self.writing() as transaction:
            return transaction.add_proposal(change, reason)

    def proposals(self) -> list[Proposal]:
        """Those that still wait, oldest first."""
        return self.journal.proposals()

    def accept(self, id: str) -> Accepted:
        """Commits a proposal, but for entries that are protected or have changed since."""
        with self.writing(self.journal.proposal(id).change.put) as transaction:
            proposal = transaction.proposal(id)
            transaction.drop_proposal(id)
            since = transaction.difference(proposal.revision, transaction.latest().number)
            return transaction.apply(proposal.change, keep=since.by_id())

    def reject(self, id: str) -> None:
        with self.writing() as transaction:
            transaction.drop_proposal(transaction.proposal(id).id)

    @contextmanager
    def draft(self) -> Iterator["Draft"]:
        """A scratch copy, which ends with the block."""
        self.check_writable()
        with ExitStack() as ending:
            with store_errors(self._drafts):
                home = ending.enter_context(scratch_folder(self._drafts))
            draft = Draft(self._settings.changed(home=home, chroma_url=None), self)
            ending.callback(draft._parts().replica.close)
            yield draft

    @contextmanager
    def writing(self, records: Iterable[Record] = ()) -> Iterator[Transaction]:
        """Embeds the records first, so that other writers do not wait for the embedder."""
        journal, vectors, _ = self._parts()
        self.check_writable()
        vectors.save(searched_texts(records))
        with journal.database.transaction() as connection:
            yield Transaction(journal.database, connection)
        clear_abandoned(self._drafts)
        if self._server():
            try:
                self.publish()
            except ServiceError as error:
                saved = "the change is saved, and `expseek kb publish` will share it"
                raise ServiceError(f"{error}; {saved}") from error
            except InputError as error:  # Another home has come first.
                raise InputError(f"{error}; the change is saved in this home alone") from error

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
        if server and server.source(own, revision) is server.cache:
            return server.cache, server.scores
        return own, replica.scores

    def _place(self, journal: Journal) -> str:
        if (server := self._server()) and journal is not self._parts().journal:
            return server.publication.server.url
        return str(self._folder)

    def _server(self) -> "Subscription | None":
        if not (url := self._settings.chroma_url):
            return None
        with _sharing:
            timeout = self._settings.timeout
            return _shared_subscription(self._folder, self._embedder, url, timeout, os.getpid())

    def _parts(self) -> "_Parts":
        with _sharing:
            return _shared_parts(self._folder, self._embedder, os.getpid())


class Draft(KnowledgeBase):
    """Starts as a copy of `original`. Settings with its `home` open it too."""

    def __init__(self, settings: Settings, original: KnowledgeBase) -> None:
        super().__init__(settings)
        self._original = original
        original.journal.database.copy_to(self.journal.database.path)
        self._start = self.journal.latest().number
        self._old_receipts = self.journal.receipts()

    def net_change(self, message: str) -> Change:
        """All that it has gained. The original gets the vectors, so as not to embed again."""
        change = self.journal.difference(self._start, self.journal.latest().number, message)
        identity = self._embedder.identity
        if vectors := self.journal.vectors(identity, map(digest, searched_texts(change.put))):
            self._original.journal.keep_vectors(identity, vectors)
        receipts = sorted(self.journal.receipts() - self._old_receipts)
        return change.model_copy(update={"receipts": tuple(receipts)})


class _Parts(NamedTuple):
    """What all the users of one store in a process share."""

    journal: Journal
    vectors: Vectors
    replica: Replica


@lru_cache(maxsize=8)
def _shared_parts(folder: Path, embedder: Embedder, process: int) -> _Parts:
    """Keyed by process as well, so that a forked child does not use its parent's replica."""
    close_if_open(folder)
    if folder.parent == Settings.model_fields["home"].get_default(call_default_factory=True):
        close_to_others(folder.parent)  # Any other home may be a folder that its user shares.
    journal = Journal(Database(folder / "journal.sqlite3"))
    vectors = Vectors(journal, embedder)
    return _Parts(journal, vectors, Replica(folder, journal, vectors))


@lru_cache(maxsize=8)
def _shared_subscription(
    folder: Path, embedder: Embedder, url: str, timeout: float, process: int
) -> "Subscription":
    from expseek.distributed.publishing import Publication, Subscription

    return Subscription(folder, Publication(url, timeout, embedder), embedder)
