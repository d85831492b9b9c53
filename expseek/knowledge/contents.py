"""What one revision holds: the journal's records, and starters where it has none."""

from collections.abc import Collection
from functools import cache
from importlib.resources import files

from pydantic import TypeAdapter

from expseek.errors import InputError
from expseek.knowledge.journal import Journal, Revision
from expseek.knowledge.records import (
    ENTRY_KINDS,
    Calibration,
    Entry,
    EntryKind,
    Fitted,
    Method,
    Record,
    Triplet,
    calibration_id,
)
from expseek.settings import StepKind


@cache
def starter_triplets() -> list[Triplet]:
    data = files(__package__).joinpath("starter_banks.json").read_bytes()
    return TypeAdapter(list[Triplet]).validate_json(data)


@cache
def starter_calibrations() -> dict[str, Calibration]:
    data = files(__package__).joinpath("starter_calibrations.json").read_bytes()
    return {each.id: each for each in TypeAdapter(list[Calibration]).validate_json(data)}


class Contents:
    """Needs neither the embedder nor Chroma."""

    def __init__(self, journal: Journal, revision: Revision) -> None:
        self.revision = revision.number
        self.token = revision.token
        self._journal = journal
        self._counts = revision.counts
        self._starters = [t for t in starter_triplets() if not revision.counts.get(t.kind)]

    def entries(self, kind: EntryKind | None = None) -> list[Entry]:
        """By kind, then in the order that they were last written."""
        found: list[Entry] = []
        for each in kinds(kind):
            found += self._starter_bank(each) or self._journal.entries(self.revision, each)
        return found

    def get(self, id: str) -> Entry | None:
        return self.get_many([id]).get(id)

    def get_many(self, ids: Collection[str]) -> dict[str, Entry]:
        starters = [triplet for triplet in self._starters if triplet.id in ids]
        return {e.id: e for e in (*starters, *self._journal.with_ids(self.revision, ids))}

    def count(self, kind: EntryKind | None = None) -> int:
        return sum(self._counts.get(each) or len(self._starter_bank(each)) for each in kinds(kind))

    def topics(self, kind: StepKind) -> list[str]:
        starters = dict.fromkeys(triplet.topic for triplet in self._starter_bank(kind))
        return list(starters) or self._journal.topics(self.revision, kind)

    def triplets(self, kind: StepKind, topic: str, limit: int) -> list[Triplet]:
        """The first `limit` triplets of a topic."""
        limit = max(limit, 0)
        if starters := self._starter_bank(kind):
            return [triplet for triplet in starters if triplet.topic == topic][:limit]
        found = self._journal.on_topic(self.revision, kind, topic, limit)
        return [entry for entry in found if isinstance(entry, Triplet)]

    def calibration(
        self, model: str, top_logprobs: int, kind: Fitted, method: Method = "default"
    ) -> Calibration | None:
        id = calibration_id(model, top_logprobs, kind, method)
        found = self.stored([id]).get(id) or starter_calibrations().get(id)
        return found if isinstance(found, Calibration) else None

    def calibrations(self) -> list[Calibration]:
        return self._journal.calibrations(self.revision)

    def stored(self, ids: Collection[str]) -> dict[str, Record]:
        """Entries and calibrations by id. Starter triplets are not stored."""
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

    def _starter_bank(self, kind: EntryKind) -> list[Triplet]:
        return [triplet for triplet in self._starters if triplet.kind == kind]


def kinds(kind: EntryKind | None) -> tuple[EntryKind, ...]:
    """The kind asked for, or all of them."""
    if kind not in (None, *ENTRY_KINDS):
        raise InputError(f"there is no kind {kind!r}: use one of {', '.join(ENTRY_KINDS)}")
    return (kind,) if kind else ENTRY_KINDS
