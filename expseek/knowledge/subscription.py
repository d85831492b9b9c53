"""Reads what is published: texts from a cache that follows the server, and searches from it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from expseek.errors import InputError, ServiceError
from expseek.knowledge.contents import Contents
from expseek.knowledge.database import Database
from expseek.knowledge.embedder import OPTION, Embedder
from expseek.knowledge.journal import Journal
from expseek.knowledge.publication import Publication, holds, skills_in
from expseek.knowledge.records import EntryKind, digest
from expseek.knowledge.rows import clear_rows, write_rows
from expseek.knowledge.transaction import Transaction
from expseek.knowledge.vectors import Vectors

_SAME_MODEL_COSINE = 0.95


class Subscription:
    def __init__(self, store: Path, publication: Publication, embedder: Embedder) -> None:
        self._publication, self._server = publication, publication.server
        self.cache = Journal(Database(store / "published" / f"{digest(self._server.url)}.sqlite3"))
        self._vectors = Vectors(self.cache, embedder)
        self._same_model = False
        self._source: Journal | None = None

    def source(self, own: Journal, revision: int | None) -> Journal:
        """The home's own journal if it is the publisher's, and else the cache, caught up."""
        if self._source and revision is not None and self._source.revision(revision):
            return self._source  # A run goes on with its revision, and asks the server nothing.
        head = self._publication.head()
        if head is None and own.latest().number:
            raise InputError(
                f"the Chroma server at {self._server.url} is empty, and this home has knowledge: "
                "share it with `expseek kb publish`, or read from an empty --home"
            )
        if head is None or holds(own, head):
            self._source = own
        else:
            self._publication.check_embedder(head)
            if self.cache.latest().token != head.row.token:
                self._catch_up()
            self._source = self.cache
        return self._source

    def scores(
        self, wanted: Contents, text: str, kinds: Sequence[EntryKind], limit: int
    ) -> dict[str, float]:
        """Starter entries come with the package, so they are compared here."""
        query = self._vectors.embed([text])[0]
        revision = self.cache.revision(wanted.revision)
        scores: dict[str, float] = {}
        self._publication.check_published(wanted)
        for kind in kinds:
            stored = revision.counts.get(kind, 0) if revision else 0
            if stored:
                self._check_same_model(kind)
                scores |= self._server.nearest(kind, wanted.revision, query, min(limit, stored))
            scores |= self._vectors.cosines(wanted.starters(kind), query)
        return scores

    def _catch_up(self) -> None:
        with self.cache.database.transaction() as connection:
            cached = Transaction(self.cache.database, connection)
            head = self._publication.head()  # Again, as another process may have come first.
            if head is None or cached.latest().token == head.row.token:
                return
            after, until = cached.latest().number, head.row.number
            claims = self._server.claims(after)
            if after and not (after < until and claims and holds(cached, claims[0])):
                clear_rows(connection)  # The server was begun again, or restored.
                after, claims = 0, self._server.claims(0)
            revisions = [claim.row for claim in claims if claim.row.number <= until]
            versions = list(self._server.changed(after, until))
            write_rows(connection, revisions, versions)
            lacking = cached.lacking_files(skills_in(versions, cached))
            cached.keep_files((sha256, self._server.file(sha256)) for sha256 in lacking)

    def _check_same_model(self, kind: EntryKind) -> None:
        """Two endpoints can serve different models under one name."""
        if self._same_model:
            return
        record, theirs = self._server.sample(kind)
        ours = self._vectors.fresh([self.cache.record(kind, record).text])[0]
        if ours.shape != theirs.shape or np.dot(ours, theirs) < _SAME_MODEL_COSINE:
            raise ServiceError(
                f"{OPTION} gives other vectors here than those on the Chroma server at "
                f"{self._server.url}: serve the publisher's model under that name"
            )
        self._same_model = True
