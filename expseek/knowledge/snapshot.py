"""One revision of the knowledge base, unmoved by later commits."""

import threading
from collections.abc import Callable, Collection, Sequence
from copy import copy
from functools import cached_property

from cachetools import LRUCache, cached

from expseek.errors import InputError
from expseek.knowledge.journal import Journal, Revision
from expseek.knowledge.records import (
    ENTRY_KINDS,
    Calibration,
    Entry,
    EntryKind,
    Experience,
    Fitted,
    Form,
    Match,
    Method,
    Record,
    SkillFile,
    Triplet,
    calibration_id,
    starter_calibrations,
    starter_triplets,
)
from expseek.settings import STEP_KINDS, StepKind


class Contents:
    """The journal's records, and the starters beside them. Needs no embedder and no Chroma."""

    def __init__(self, journal: Journal, revision: Revision) -> None:
        self.revision = revision.number
        self.token = revision.token
        self._journal = journal
        self._revision = revision

    def entries(self, kind: EntryKind | None = None) -> list[Entry]:
        """By kind, then in the order that they were last written, with the starters last."""
        found: list[Entry] = []
        for each in _kinds(kind):
            found += [*self._journal.entries(self.revision, each), *self.starters(each)]
        return found

    def experiences(self, form: Form) -> list[Experience]:
        return [each for each in self._experiences() if each.form == form]

    def starters(self, kind: EntryKind | None = None) -> list[Triplet]:
        """Those that are in force as the package has them."""
        return [triplet for triplet in self._starters if kind in (None, triplet.kind)]

    def get(self, id: str) -> Entry | None:
        return self.get_many([id]).get(id)

    def get_many(self, ids: Collection[str]) -> dict[str, Entry]:
        return {entry.id: entry for entry in self._journal.with_ids(self.revision, ids)}

    def count(self, kind: EntryKind | None = None) -> int:
        return sum(self._count(each) for each in _kinds(kind))

    def topics(self, kind: StepKind) -> list[str]:
        starters = (triplet.topic for triplet in self.starters(kind))
        return list(dict.fromkeys([*self._journal.topics(self.revision, kind), *starters]))

    def triplets(self, kind: StepKind, topic: str, limit: int) -> list[Triplet]:
        """The first `limit` triplets of a topic."""
        limit = max(limit, 0)
        found = [*self._journal.on_topic(self.revision, kind, topic, limit), *self.starters(kind)]
        return [t for t in found if isinstance(t, Triplet) and t.topic == topic][:limit]

    def read_file(self, file: SkillFile) -> bytes:
        """What one of a skill's `files` holds."""
        return self._journal.file(file.sha256)

    def calibration(
        self, model: str, top_logprobs: int, kind: Fitted, method: Method = "default"
    ) -> Calibration | None:
        id = calibration_id(model, top_logprobs, kind, method)
        found = self.stored([id]).get(id) or starter_calibrations().get(id)
        return found if isinstance(found, Calibration) else None

    def calibrations(self) -> list[Calibration]:
        return self._journal.calibrations(self.revision)

    def stored(self, ids: Collection[str]) -> dict[str, Record]:
        """Entries and calibrations by id."""
        return self._journal.records(self.revision, ids)

    def all_stored(self) -> list[Record]:
        return [*(e for e in self.entries() if e.origin != "starter"), *self.calibrations()]

    def ever_stored(self) -> list[Record]:
        """Every version that any revision of the journal has held, oldest first."""
        return [version.record for version in self._journal.versions(self._journal.ids())]

    def missing_from(self, other: "Contents") -> list[Entry]:
        """The entries that `other` does not have, or has in another version."""
        if other.revision == self.revision:
            return []
        starters = [triplet for triplet in self._starters if triplet not in other._starters]
        return [*starters, *self._journal.only_in(self.revision, other.revision)]

    @cached(LRUCache(4), key=lambda self: (self.revision, self.token), lock=threading.Lock())
    def _experiences(self) -> list[Experience]:
        """Every run looks at them."""
        return [each for each in self.entries("experience") if isinstance(each, Experience)]

    def _count(self, kind: EntryKind) -> int:
        starters = self.starters(kind) if kind in STEP_KINDS else []  # Saves a query.
        return self._revision.counts.get(kind, 0) + len(starters)

    @cached_property
    def _starters(self) -> list[Triplet]:
        return self._journal.starters(self.revision)


def _kinds(kind: EntryKind | None) -> tuple[EntryKind, ...]:
    """The kind asked for, or all of them."""
    if kind not in (None, *ENTRY_KINDS):
        raise InputError(f"there is no kind {kind!r}: use one of {', '.join(ENTRY_KINDS)}")
    return (kind,) if kind else ENTRY_KINDS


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

    def only(self, form: Form, *, users: bool = False) -> "Snapshot":
        """Its `search` finds no experience of another form, and with `users` only the user's."""
        narrowed = copy(self)
        others = {
            each.id
            for each in self._experiences()
            if each.form != form or (users and each.origin != "user")
        }
        narrowed._hidden = self._hidden | others
        return narrowed

    def search(self, text: str, kind: EntryKind | None = None, limit: int = 10) -> list[Match]:
        """The entries nearest to `text` by cosine, best first."""
        if not text.strip():
            raise InputError("the text to search for is empty")
        stocked = [each for each in _kinds(kind) if self.count(each)]
        if not stocked or limit < 1:
            return []
        whole = Contents(self._journal, self._revision) if self._hidden else self
        scores = self._scorer(whole, text, stocked, limit + len(self._hidden))
        best = sorted(scores.keys() - self._hidden, key=lambda id: (-scores[id], id))[:limit]
        entries = self.get_many(best)
        return [Match(entries[id], scores[id]) for id in best if id in entries]
