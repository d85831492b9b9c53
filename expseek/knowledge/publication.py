"""The revisions on a Chroma server, and the one journal that may add to them."""

from expseek.errors import InputError, ServiceError
from expseek.knowledge.chroma.server import ChromaServer, Claim
from expseek.knowledge.embedder import OPTION, RECIPE, Embedder
from expseek.knowledge.journal import Journal
from expseek.knowledge.rows import revisions_after, versions_where
from expseek.knowledge.vectors import Vectors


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

    def check_publisher(self, journal: Journal) -> int:
        """Only a journal that has all that is published may add to it. Returns that number."""
        head = self.head()
        if head is None:
            return 0
        if not holds(journal, head):
            raise self._taken(head)
        self.check_embedder(head)
        return head.row.number

    def publish(self, journal: Journal, vectors: Vectors) -> int:
        """Safe to repeat and to cut short. Returns the latest published revision."""
        published, database = self.check_publisher(journal), journal.database
        new = revisions_after(database, published)
        if not new:
            return published
        latest = new[-1].number
        self.server.claim([Claim(row, self._embedder.model, RECIPE) for row in new])
        granted = {claim.row.number: claim for claim in self.server.claims(published + 1)}
        for row in new:
            if row.number not in granted:
                raise ServiceError(f"the Chroma server at {self.server.url} lost a write")
            if granted[row.number].row != row:
                raise self._taken(granted[row.number])
            self.check_embedder(granted[row.number])
        self.server.add(
            versions_where(database, "added", published, latest),
            lambda rows: vectors.embed(
                [journal.record(row.kind, row.record).text for row in rows], save=True
            ),
        )
        self.server.mark_removed(versions_where(database, "removed", published, latest))
        self.server.mark_whole(latest)
        return latest

    def _taken(self, claim: Claim) -> InputError:
        return InputError(
            f"the Chroma server at {self.server.url} has a revision {claim.row.number} that this "
            "home did not write, so this home may only read: make changes in the --home that "
            "publishes there, or leave out --chroma-url"
        )


def holds(journal: Journal, claim: Claim) -> bool:
    own = journal.revision(claim.row.number)
    return own is not None and own.token == claim.row.token
