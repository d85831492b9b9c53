"""One revision of the knowledge base, unmoved by later commits."""

from collections.abc import Callable, Sequence

from expseek.errors import InputError
from expseek.knowledge.contents import Contents, kinds
from expseek.knowledge.journal import Journal, Revision
from expseek.knowledge.records import EntryKind, Match

Scorer = Callable[[Contents, str, Sequence[EntryKind], int], dict[str, float]]
"""Gives the cosines, by id, of at least that many of the nearest entries of each kind."""


class Snapshot(Contents):
    def __init__(self, journal: Journal, revision: Revision, scorer: Scorer) -> None:
        super().__init__(journal, revision)
        self._scorer = scorer

    def search(self, text: str, kind: EntryKind | None = None, limit: int = 10) -> list[Match]:
        """The entries nearest to `text` by cosine, best first."""
        if not text.strip():
            raise InputError("the text to search for is empty")
        stocked = [each for each in kinds(kind) if self.count(each)]
        if not stocked or limit < 1:
            return []
        scores = self._scorer(self, text, stocked, limit)
        best = sorted(scores, key=lambda id: (-scores[id], id))[:limit]
        entries = self.get_many(best)
        return [Match(entries[id], scores[id]) for id in best if id in entries]
