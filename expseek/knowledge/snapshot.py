"""One revision of the knowledge base, unmoved by later commits."""

from collections.abc import Callable, Sequence

from expseek.errors import InputError
from expseek.knowledge.contents import Contents, kinds
from expseek.knowledge.journal import Journal, Revision
from expseek.knowledge.records import EntryKind, Match
from expseek.knowledge.starters import starter_triplets

Scorer = Callable[[Contents, str, Sequence[EntryKind], int], dict[str, float]]
"""Gives the cosines, by id, of at least that many of the nearest entries of each kind."""


class Snapshot(Contents):
    def __init__(self, journal: Journal, revision: Revision, scorer: Scorer) -> None:
        super().__init__(journal, revision)
        self._scorer = scorer
        self._hidden: set[str] = set()

    def as_published(self) -> "Snapshot":
        """The paper's banks hold only what was built, so starters stand in only for empty ones."""
        shipped = [t.kind for t in self.get_many(starter_triplets()).values()]
        built = {kind for kind in shipped if self.count(kind) > shipped.count(kind)}
        narrowed = Snapshot(self._journal, self._revision, self._scorer)
        narrowed._starters = [triplet for triplet in self._starters if triplet.kind not in built]
        narrowed._hidden = self._hidden | {t.id for t in self._starters if t.kind in built}
        return narrowed

    def search(self, text: str, kind: EntryKind | None = None, limit: int = 10) -> list[Match]:
        """The entries nearest to `text` by cosine, best first."""
        if not text.strip():
            raise InputError("the text to search for is empty")
        stocked = [each for each in kinds(kind) if self.count(each)]
        if not stocked or limit < 1:
            return []
        whole = Contents(self._journal, self._revision) if self._hidden else self
        scores = self._scorer(whole, text, stocked, limit + len(self._hidden))
        best = sorted(scores.keys() - self._hidden, key=lambda id: (-scores[id], id))[:limit]
        entries = self.get_many(best)
        return [Match(entries[id], scores[id]) for id in best if id in entries]
