"""The revisions on a Chroma server, and the one journal that may add to them."""

import numpy as np

from expseek.errors import InputError, ServiceError
from expseek.knowledge.chroma.server import ChromaServer, Claim
from expseek.knowledge.contents import Contents
from expseek.knowledge.embedder import OPTION, RECIPE, Embedder, Matrix, unit_rows
from expseek.knowledge.journal import Journal
from expseek.knowledge.records import Record, file_hashes, searched_texts
from expseek.knowledge.rows import VersionRow, later_versions, revisions_after, versions_where
from expseek.knowledge.vectors import Vectors

_NUDGE = 0.002


class Publication:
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
        new = revisions_after(database, published)
        if not new:
            return published
        latest = new[-1].number
        added = versions_where(database, "added", published, latest)
        later = later_versions(database, published)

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
        for sha256 in file_hashes(skills_in(added, journal)):
            self.server.add_file(sha256, journal.file(sha256))
        self.server.add(added, embed)
        self.server.mark_removed(versions_where(database, "removed", published, latest))
        self.server.mark_whole(latest)
        return latest

    def _check_own(self, claim: Claim, journal: Journal) -> None:
        if not holds(journal, claim):
            raise InputError(
                f"the Chroma server at {self.server.url} has a revision {claim.row.number} that "
                "this home did not write, so this home may only read: make changes in the --home "
                "that publishes there, or leave out --chroma-url"
            )
        self.check_embedder(claim)


def _nudge(seed: int, dimensions: int) -> Matrix:
    """Many equal vectors, as from edits that keep the text, cut Chroma's graph into islands."""
    return _NUDGE * unit_rows(np.random.default_rng(seed).standard_normal(dimensions, np.float32))


def skills_in(rows: list[VersionRow], journal: Journal) -> list[Record]:
    return [journal.record(row.kind, row.record) for row in rows if row.kind == "skill"]


def holds(journal: Journal, claim: Claim) -> bool:
    own = journal.revision(claim.row.number)
    return own is not None and own.token == claim.row.token
