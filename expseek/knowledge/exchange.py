"""Imports files into a knowledge base, and exports it. The formats load on first use."""

import logging
from collections import Counter
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from expseek.errors import ExpseekError, StoreError
from expseek.knowledge.base import KnowledgeBase
from expseek.knowledge.contents import Contents
from expseek.knowledge.merging import IMPORT_MESSAGE, merge
from expseek.knowledge.records import stored_kind
from expseek.text import clip

_LARGE_IMPORT = 500
_log = logging.getLogger(__name__)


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
    from expseek.knowledge.formats.bundles import Bundle

    source = Path(path).expanduser()
    bundle = Bundle(home=knowledge.home)
    records = read_records(source, bundle)
    with knowledge.writing(records) as transaction:
        new, fates = merge(records, transaction)
        lacking = transaction.lacking_files(new.values())
        transaction.keep_files(file for file in bundle.data.items() if file[0] in lacking)
        revision = transaction.revise(IMPORT_MESSAGE + source.absolute().name, new)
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
