"""Shares a home's knowledge through a Chroma server: one home publishes, and others follow."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from expseek.distributed.chroma_server import ChromaServer, Claim, RevisionRow, VersionRow
from expseek.errors import InputError, ServiceError
from expseek.knowledge.database import Database
from expseek.knowledge.embedder import OPTION, RECIPE, Embedder, Matrix, unit_rows
from expseek.knowledge.journal import Journal, Transaction
from expseek.knowledge.records import EntryKind, Record, digest, file_hashes, searched_texts
from expseek.knowledge.snapshot import Contents
from expseek.knowledge.vectors import Vectors

_NUDGE = 0.002

_SAME_MODEL_COSINE = 0.95


class Publication:
    """The revisions on a server, and the one journal that may add to them."""

    def __init__(self, url: str, timeout: float, embedder: Embedder) -> None:
        self.server = ChromaServer(url, timeout)
        self._embedder = embedder
        self._seen = 0

    def head(self) -> Claim | None:
        """The latest whole revision. The second look finds a server that was begun again."""
        for first in dict.fromkeys((self._seen, 0)):
            if whole := [claim for claim in self.server.claims(first) if claim.whole]:
                self._seen = whole[-1].row.number
                return whole[-1]
        return None

    def check_embedder(self, claim: Claim) -> None:
        held = f"the Chroma server at {self.server.url} holds vectors from"
        if claim.embedder != self._embedder.model:
            raise InputError(
                f"{held} {claim.embedder}, not {self._embedder.model}: give that to {OPTION}, "
                "or publish to an empty server"
            )
        if claim.recipe != RECIPE:
            raise InputError(f"{held} another version of expseek: run one version everywhere")

    def check_published(self, contents: Contents) -> None:
        """A server that was emptied or begun again would answer a search with nothing."""
        claims = self.server.claims(contents.revision)
        if not any(claim.whole for claim in claims) or claims[0].row.token != contents.token:
            raise ServiceError(
                f"the Chroma server at {self.server.url} has lost revision {contents.revision}: "
                "run `expseek kb publish` on the publisher"
            )

    def check_publisher(self, journal: Journal) -> int:
        """Only a journal that has all that is claimed may add. Returns the latest whole number."""
        head = self.head()
        published = head.row.number if head else 0
        for claim in self.server.claims(published):
            self._check_own(claim, journal)
        return published

    def publish(self, journal: Journal, vectors: Vectors) -> int:
        """Safe to repeat and to cut short. Returns the latest published revision."""
        published, database = self.check_publisher(journal), journal.database
        new = _revisions_after(database, published)
        if not new:
            return published
        latest = new[-1].number
        added = _versions_where(database, "added", published, latest)
        later = _later_versions(database, published)

        def texts(rows: list[VersionRow]) -> list[str]:
            return searched_texts(journal.record(row.kind, row.record) for row in rows)

        def embed(rows: list[VersionRow]) -> Matrix:
            found = vectors.embed(texts(rows))
            for vector, row in zip(found, rows, strict=True):
                if row.position in later:
                    vector += _nudge(row.position, len(vector))
            return found

        vectors.save(texts(added))  # First, so that an embedder that fails claims nothing.
        for row in new:  # In turn, so that the loser of one number takes no later one.
            claim = self.server.claim(Claim(row, self._embedder.model, RECIPE))
            self._check_own(claim, journal)
        for sha256 in file_hashes(_skills_in(added, journal)):
            self.server.add_file(sha256, journal.file(sha256))
        self.server.add(added, embed)
        self.server.mark_removed(_versions_where(database, "removed", published, latest))
        self.server.mark_whole(latest)
        return latest

    def _check_own(self, claim: Claim, journal: Journal) -> None:
        if not _holds(journal, claim):
            raise InputError(
                f"the Chroma server at {self.server.url} has a revision {claim.row.number} that "
                "this home did not write, so this home may only read: make changes in the --home "
                "that publishes there, or leave out --chroma-url"
            )
        self.check_embedder(claim)


def _nudge(seed: int, dimensions: int) -> Matrix:
    """Many equal vectors, as from edits that keep the text, cut Chroma's graph into islands."""
    return _NUDGE * unit_rows(np.random.default_rng(seed).standard_normal(dimensions, np.float32))


def _skills_in(rows: list[VersionRow], journal: Journal) -> list[Record]:
    return [journal.record(row.kind, row.record) for row in rows if row.kind == "skill"]


def _holds(journal: Journal, claim: Claim) -> bool:
    own = journal.revision(claim.row.number)
    return own is not None and own.token == claim.row.token


class Subscription:
    """Reads what is published: texts from a cache that follows the server, searches from it."""

    def __init__(self, store: Path, publication: Publication, embedder: Embedder) -> None:
        self.publication, self._server = publication, publication.server
        self.cache = Journal(Database(store / "published" / f"{digest(self._server.url)}.sqlite3"))
        self._vectors = Vectors(self.cache, embedder)
        self._same_model = False
        self._source: Journal | None = None

    def source(self, own: Journal, revision: int | None) -> Journal:
        """The home's own journal if it is the publisher's, and else the cache, caught up."""
        if self._source and revision is not None and self._source.revision(revision):
            return self._source  # A run goes on with its revision, and asks the server nothing.
        head = self.publication.head()
        if head is None and own.latest().number:
            raise InputError(
                f"the Chroma server at {self._server.url} is empty, and this home has knowledge: "
                "share it with `expseek kb publish`, or read from an empty --home"
            )
        if head is None or _holds(own, head):
            self._source = own
        else:
            self.publication.check_embedder(head)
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
        self.publication.check_published(wanted)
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
            head = self.publication.head()  # Again, as another process may have come first.
            if head is None or cached.latest().token == head.row.token:
                return
            after, until = cached.latest().number, head.row.number
            claims = self._server.claims(after)
            if after and not (after < until and claims and _holds(cached, claims[0])):
                # The server was begun again, or restored.
                connection.execute("DELETE FROM revisions")
                connection.execute("DELETE FROM versions")
                after, claims = 0, self._server.claims(0)
            revisions = [claim.row for claim in claims if claim.row.number <= until]
            versions = list(self._server.changed(after, until))
            connection.executemany("REPLACE INTO revisions VALUES (?, ?, ?, ?, ?)", revisions)
            connection.executemany("REPLACE INTO versions VALUES (?, ?, ?, ?, ?, ?, ?)", versions)
            lacking = cached.lacking_files(_skills_in(versions, cached))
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


def _revisions_after(database: Database, after: int) -> list[RevisionRow]:
    query = "SELECT * FROM revisions WHERE number > :after ORDER BY number"
    return [RevisionRow(*row) for row in database.read(query, after=after)]


def _versions_where(database: Database, event: str, after: int, until: int) -> list[VersionRow]:
    """Those that were `added`, or `removed`, by these revisions."""
    query = f"SELECT * FROM versions WHERE {event} > :after AND {event} <= :until"
    return [VersionRow(*row) for row in database.read(query, after=after, until=until)]


def _later_versions(database: Database, after: int) -> set[int]:
    """The positions of those that were added since, and are not the first of their id."""
    query = (
        "SELECT position FROM versions AS this WHERE added > :after AND position > "
        "(SELECT min(position) FROM versions WHERE id = this.id)"
    )
    return {position for (position,) in database.read(query, after=after)}
