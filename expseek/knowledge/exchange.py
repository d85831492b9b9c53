"""Imports files into a knowledge base, and exports it. The formats load on first use."""

from collections import Counter
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from expseek.errors import ExpseekError, StoreError
from expseek.knowledge.base import KnowledgeBase
from expseek.knowledge.contents import Contents
from expseek.knowledge.journal import Journal
from expseek.knowledge.records import Calibration, Record, digest, stored_kind

_LARGE_IMPORT = 500


class ImportSummary(NamedTuple):
    revision: int
    added: int
    unchanged: int


def import_file(knowledge: KnowledgeBase, path: str | PathLike[str]) -> ImportSummary:
    """Adds what is new in a file or folder as one revision. What was edited since stays edited."""
    from expseek.knowledge.formats import read_records

    source = Path(path).expanduser()
    records = read_records(source)
    with knowledge.writing(records) as transaction:
        new = _new_records(records, transaction)
        revision = transaction.revise(f"Import {source.absolute().name}", new)
    if len(new) >= _LARGE_IMPORT:
        # A search fills the collections now, so that the next question does not wait for it.
        with suppress(ExpseekError):  # The import stands, and the next search tries again.
            knowledge.snapshot().search(records[0].text)
    return ImportSummary(revision, len(new), len(records) - len(new))


def export_pack(snapshot: Contents, path: str | PathLike[str]) -> Counter[str]:
    """Writes a revision as a pack. Returns how many records of each kind it holds."""
    from expseek.knowledge.formats.packs import write_pack

    records = snapshot.all_stored()
    try:
        write_pack(records, Path(path).expanduser())
    except OSError as error:
        raise StoreError(
            f"cannot export to {path} ({error.strerror}): check the disk's free space and the "
            "folder's permissions"
        ) from error
    return Counter(map(stored_kind, records))


def _new_records(records: list[Record], journal: Journal) -> dict[str, Record]:
    present = Contents(journal, journal.latest()).all_stored()
    contents, taken = {r.content_id for r in present}, {r.id for r in present}
    earlier = journal.versions(taken & {record.id for record in records})
    seen = {(version.record.id, version.record.content_id) for version in earlier}
    new: dict[str, Record] = {}
    for record in records:
        key = (record.id, record.content_id)
        if key in seen or record.content_id in contents:
            continue
        seen.add(key)
        if record.id in taken and not isinstance(record, Calibration):
            # Another entry has its id. The new one is the same at every import.
            record = record.model_copy(update={"id": digest(*key)})
            if record.id in taken:
                continue
        taken.add(record.id)
        new[record.id] = record
    return new
