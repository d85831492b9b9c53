"""One revision of the knowledge base, unmoved by later commits."""

from expseek.errors import InputError
from expseek.knowledge.contents import Contents, kinds
from expseek.knowledge.journal import Journal, Revision
from expseek.knowledge.records import EntryKind, Match
from expseek.knowledge.replica import Replica


class Snapshot(Contents):
    def __init__(self, journal: Journal, revision: Revision, replica: Replica) -> None:
        super().__init__(journal, revision)
        self._replica = replica

    def search(self, text: str, kind: EntryKind | None = None, limit: int = 10) -> list[Match]:
        """The entries nearest to `text` by cosine, best first."""
        if not text.strip():
            raise InputError("the text to search for is empty")
        stocked = [each for each in kinds(kind) if self.count(each)]
        if not stocked or limit < 1:
            return []
        return self._replica.search(self, text, stocked, limit)
