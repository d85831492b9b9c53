"""The owner's changes. Unlike learning, they may alter any entry."""

import secrets
from collections.abc import Collection, Mapping

from expseek.errors import InputError
from expseek.knowledge.base import KnowledgeBase
from expseek.knowledge.formats import MOST_ENTRY_CHARS
from expseek.knowledge.formats.parsing import naming
from expseek.knowledge.records import ENTRY_TYPES, Calibration, Entry, Experience
from expseek.knowledge.snapshot import Contents


def add(knowledge: KnowledgeBase, kind: str, fields: Mapping[str, object]) -> tuple[Entry, int]:
    """Returns the entry and the revision. One that is there already becomes the user's."""
    entry = _written(kind, fields)
    with knowledge.writing([entry]) as transaction:
        present = Contents(transaction, transaction.latest()).entries(entry.kind)
        if same := [other for other in present if _says_the_same(other, entry)]:
            entry = same[0].model_copy(update={"origin": "user"})
        elif transaction.records(transaction.latest().number, [entry.id]):
            entry = entry.model_copy(update={"id": secrets.token_hex(8)})
        return entry, transaction.revise(f"Add {entry.id}", {entry.id: entry})


def edit(knowledge: KnowledgeBase, entry: Entry, fields: Mapping[str, object]) -> tuple[Entry, int]:
    """Writes the fields that differ from `entry` onto its latest version, now the user's."""
    content = _written(entry.kind, {**entry.content, **fields}).content
    changed = dict(content.items() - entry.content.items())
    if not changed:
        return entry, knowledge.snapshot().revision
    update = {**changed, "origin": "user"}
    with knowledge.writing([entry.model_copy(update=update)]) as transaction:
        latest = transaction.with_ids(transaction.latest().number, [entry.id])
        if not latest or latest[0].kind != entry.kind:
            raise InputError(f"{entry.id} was removed meanwhile: add it again with kb add")
        entry = latest[0].model_copy(update=update)
        return entry, transaction.revise(f"Edit {entry.id}", {entry.id: entry})


def pin(knowledge: KnowledgeBase, ids: Collection[str], *, pinned: bool) -> int:
    with knowledge.writing() as transaction:
        changes = {
            id: record.model_copy(update={"pinned": pinned})
            for id, record in transaction.records(transaction.latest().number, ids).items()
            if not isinstance(record, Calibration)
        }
        return transaction.revise(f"{'Pin' if pinned else 'Unpin'} {', '.join(ids)}", changes)


def revert(knowledge: KnowledgeBase, revision: int) -> int:
    """Commits a new revision that equals an earlier one. Receipts and proposals stay."""
    target = knowledge.snapshot(revision).revision
    with knowledge.writing() as transaction:
        change = transaction.difference(transaction.latest().number, target)
        return transaction.revise(f"Revert to revision {target}", change.by_id())


def _says_the_same(one: Entry, other: Entry) -> bool:
    forms = {each.form for each in (one, other) if isinstance(each, Experience)}
    return one.content == other.content and len(forms) < 2


def _written(kind: str, fields: Mapping[str, object]) -> Entry:
    type = ENTRY_TYPES[kind]
    own = type.content_fields()
    with naming(f"an entry of kind {kind}"):
        if foreign := sorted(fields.keys() - {*own, "kind"}):
            raise InputError(f"it has {', '.join(own)}, and no {foreign[0]}")
        entry = type.model_validate({**fields, "kind": kind})
    if len(entry.text) > MOST_ENTRY_CHARS:  # Or its pack could not be imported again.
        raise InputError(f"an entry may have {MOST_ENTRY_CHARS:,} characters: shorten it")
    return entry
