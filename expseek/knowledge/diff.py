"""Shows what a change does, and how one record has changed."""

from difflib import SequenceMatcher
from typing import NamedTuple

from expseek.knowledge.changes import Change
from expseek.knowledge.journal import Journal, LogLine
from expseek.knowledge.records import Calibration, Record, Skill, stored_kind
from expseek.knowledge.snapshot import Contents
from expseek.text import counted


class Difference(NamedTuple):
    id: str
    before: Record | None
    after: Record | None

    @property
    def action(self) -> str:
        return "added" if self.before is None else "removed" if self.after is None else "changed"

    @property
    def record(self) -> Record:
        """The later version, of the one or two that there are."""
        return next(record for record in (self.after, self.before) if record)

    def __str__(self) -> str:
        return "\n".join([f"{self.action} {stored_kind(self.record)} {self.id}", *self.lines()])

    def lines(self) -> list[str]:
        lines = []
        before, after = _lines(self.before), _lines(self.after)
        for tag, old, old_end, new, new_end in SequenceMatcher(None, before, after).get_opcodes():
            lines += [f"{' ' if tag == 'equal' else '-'} {line}" for line in before[old:old_end]]
            if tag != "equal":
                lines += [f"+ {line}" for line in after[new:new_end]]
        return lines


def differences(change: Change, snapshot: Contents) -> list[Difference]:
    after = change.by_id()
    before = snapshot.stored(after)
    return [
        Difference(id, before.get(id), new) for id, new in after.items() if new != before.get(id)
    ]


def describe(change: Change, snapshot: Contents) -> str:
    """A readable diff of `snapshot` before and after the change."""
    return "\n\n".join(map(str, differences(change, snapshot))) or "No changes."


def _lines(record: Record | None) -> list[str]:
    if record is None:
        return []
    if isinstance(record, Calibration):
        return record.text.splitlines()
    notes = record.model_dump(include={"origin", "pinned", "version"})
    notes["runs"] = ", ".join(dict.fromkeys(source.run_id for source in record.sources))
    noted = (f"({name}: {value})" for name, value in notes.items() if value)
    return [*record.text.splitlines(), *attachment_lines(record), *noted]


def attachment_lines(record: Record) -> list[str]:
    """A skill's other front matter, and its files."""
    if not isinstance(record, Skill):
        return []
    files = (
        f"file {file.path}: {counted(file.size, 'byte')}, {file.sha256[:8]}"
        + ", executable" * file.executable
        for file in record.files
    )
    return [*record.front_matter.splitlines(), *files]


class Edit(NamedTuple):
    line: LogLine
    difference: Difference


def edits(journal: Journal, id: str) -> list[Edit]:
    """Each revision that added, changed or removed it, oldest first."""
    versions = journal.versions([id])
    begun = {v.added: v.record for v in versions if v.added != v.removed}
    ended = {version.removed: version.record for version in versions if version.removed}
    return [
        Edit(line, Difference(id, ended.get(line.revision), begun.get(line.revision)))
        for line in reversed(journal.log({*begun, *ended}))
    ]
