"""How one record has changed."""

from typing import NamedTuple

from expseek.knowledge.diff import Difference
from expseek.knowledge.journal import Journal, LogLine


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
