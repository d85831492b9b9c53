"""Imports files into a knowledge base, and exports it. The formats load on first use."""

import logging
from collections import Counter, defaultdict
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple

from expseek.errors import ExpseekError, StoreError
from expseek.knowledge.base import KnowledgeBase
from expseek.knowledge.journal import Journal, Version
from expseek.knowledge.records import Calibration, Record, Skill, digest, stored_kind
from expseek.knowledge.snapshot import Contents
from expseek.text import clip

_LARGE_IMPORT = 500
_log = logging.getLogger(__name__)

_IMPORT_MESSAGE = "Import "
Fate = Literal["added", "unchanged", "updated", "kept", "beside"]


class ImportSummary(NamedTuple):
    revision: int
    added: int = 0
    unchanged: int = 0
    updated: int = 0
    kept: int = 0
    """Passed over, because the store has a later wording."""
    beside: int = 0
    """Added under a new id, because the entry with their id may not be replaced."""


def import_file(knowledge: KnowledgeBase, path: str | PathLike[str]) -> ImportSummary:
    """Takes in what is new or corrected, as one revision. What was edited here stays edited."""
    from expseek.knowledge.formats import read_records
    from expseek.knowledge.formats.skills import Bundle

    source = Path(path).expanduser()
    bundle = Bundle(home=knowledge.home)
    records = read_records(source, bundle)
    with knowledge.writing(records) as transaction:
        new, fates = _merge(records, transaction)
        lacking = transaction.lacking_files(new.values())
        transaction.keep_files(file for file in bundle.data.items() if file[0] in lacking)
        revision = transaction.revise(_IMPORT_MESSAGE + source.absolute().name, new)
    if len(new) >= _LARGE_IMPORT:
        # A search fills the collections now, so that the next question does not wait for it.
        with suppress(ExpseekError):  # The import stands, and the next search tries again.
            knowledge.snapshot().search(records[0].text)
    if bundle.left_out:
        names = clip(", ".join(map(repr, bundle.left_out)), 300)
        _log.warning("left out, as no part of a skill (%s): %s", len(bundle.left_out), names)
    return ImportSummary(revision, **{str(fate): count for fate, count in fates.items()})


def export_pack(
    snapshot: Contents, path: str | PathLike[str], *, force: bool = False
) -> Counter[str]:
    """Writes a revision as a pack. Returns how many records of each kind it holds."""
    from expseek.knowledge.formats.packs import check_replaceable, write_pack

    folder, history = Path(path).expanduser(), snapshot.ever_stored()
    present = {record.id: record for record in snapshot.all_stored()}
    # In the order of creation, so that an edit or a pin moves nothing.
    records = [present[id] for id in dict.fromkeys(r.id for r in history) if id in present]
    try:
        if not force:
            check_replaceable(folder, {record.content_id for record in history})
        write_pack(records, snapshot.read_file, folder)
    except OSError as error:
        raise StoreError(
            f"cannot export to {path} ({error.strerror}): check the disk's free space and the "
            "folder's permissions"
        ) from error
    return Counter(map(stored_kind, records))


def _merge(records: list[Record], journal: Journal) -> tuple[dict[str, Record], Counter[Fate]]:
    """The records to write, by id, and how many met each fate, given the journal's history."""
    present = {r.id: r for r in Contents(journal, journal.latest()).all_stored()}
    records = _with_ids_of_revised_skills(records, present)
    held = {record.content_id: id for id, record in present.items()}
    # Our entries that stand for imported ones, and so must not be replaced by others.
    matched = {
        r.id if r.id in present and present[r.id].content_id == r.content_id else held[r.content_id]
        for r in records
        if r.content_id in held
    }
    histories: dict[str, list[Version]] = defaultdict(list)
    for version in journal.versions(present.keys() & {record.id for record in records}):
        histories[version.record.id].append(version)
    log = journal.log({version.added for history in histories.values() for version in history})
    imports = {line.revision for line in log if line.message.startswith(_IMPORT_MESSAGE)}
    new: dict[str, Record] = {}
    fates: Counter[Fate] = Counter()
    seen: set[tuple[str, str]] = set()
    for record in records:
        key, ours = (record.id, record.content_id), present.get(record.id)
        fate: Fate = _against(record, histories[record.id], imports) if ours else "added"
        if key in seen or record.content_id in held:
            fate = "unchanged"
        elif fate != "kept" and (record.id in new or record.id in matched):
            fate = "beside"  # The import has two entries for one place.
        seen.add(key)
        if fate == "beside":
            # The new id is the same at every import, so if it is taken, that copy was reworded.
            record = record.model_copy(update={"id": digest(*key)})
            fate = "kept" if record.id in present else fate
        elif fate == "updated" and getattr(ours, "origin", None) == "user":
            record = record.model_copy(update={"origin": "user"})
        if fate not in ("unchanged", "kept"):
            new[record.id] = record
        fates[fate] += 1
    return new, fates


def _with_ids_of_revised_skills(records: list[Record], present: dict[str, Record]) -> list[Record]:
    """A SKILL.md has no id, and its name alone may be that of another library's skill."""
    ids = {mark: id for id, record in present.items() for mark in _marks(record)}
    identified = []
    for record in records:
        ours = [ids[mark] for mark in _marks(record) if mark in ids and record.id not in present]
        identified.append(record.model_copy(update={"id": ours[0]}) if ours else record)
    return identified


def _marks(record: Record) -> list[tuple[str, str]]:
    if isinstance(record, Skill) and record.origin == "imported":
        return [(record.name, record.description), (record.name, record.body)]
    return []


def _against(theirs: Record, history: list[Version], imports: set[int]) -> Fate:
    """For another wording of the record whose versions these are."""
    ours = history[-1].record
    # An id that was made from content names the first wording, even if that was never here.
    wordings = [ours.id, *(version.record.content_id for version in history)]
    if theirs.content_id in wordings[: wordings.index(ours.content_id)]:
        return "kept"
    if stored_kind(theirs) != stored_kind(ours):
        return "beside"
    if isinstance(ours, Calibration) or (theirs.content_id in wordings and not ours.pinned):
        return "updated"
    untouched = [history[0].record, *(v.record for v in history if v.added in imports)]
    return "updated" if ours in untouched else "beside"
