"""One write to the journal. What it reads stays true until it ends."""

import json
import secrets
import sqlite3
from collections import Counter
from collections.abc import Container, Iterable, Mapping
from datetime import UTC, datetime

from expseek.errors import InputError
from expseek.knowledge.changes import Accepted, Change, Proposal
from expseek.knowledge.database import Database
from expseek.knowledge.journal import Journal
from expseek.knowledge.records import Calibration, Record, Triplet, stored_kind
from expseek.text import storable


class Transaction(Journal):
    """Reads as the journal does, on the connection that holds the write lock."""

    def __init__(self, database: Database, connection: sqlite3.Connection) -> None:
        super().__init__(database.within(connection))
        self._connection = connection

    def revise(self, message: str, changes: Mapping[str, Record | None]) -> int:
        """Makes each id hold its record, or nothing. Returns the latest revision's number."""
        latest = self.latest()
        number, counts = latest.number + 1, Counter(latest.counts)
        before = self.records(latest.number, changes)
        changes = {id: record for id, record in changes.items() if record != before.get(id)}
        if not changes:
            return latest.number
        if self.lacking_files(filter(None, changes.values())):
            raise InputError("a skill lists files that are not stored here: import its folder")
        starters = {triplet.id for triplet in self.starters(latest.number, changes)}
        for id, record in changes.items():
            old = before.get(id)
            if old and record and stored_kind(old) != stored_kind(record):
                kind = stored_kind(old)
                raise InputError(f"the id {id} is taken by an entry of kind {kind}: give another")
            if old and id in starters:
                self._add_version(old, number)
                self._end_version(id, number)
            elif old:
                self._end_version(id, number)
                counts[stored_kind(old)] -= 1
            if record:
                self._add_version(record, number)
                counts[stored_kind(record)] += 1
        self._connection.execute(
            "INSERT INTO revisions VALUES (?, ?, ?, ?, ?)",
            (number, secrets.token_hex(8), _now(), storable(message), json.dumps(counts)),
        )
        return number

    def apply(self, change: Change, keep: Container[str] = ()) -> Accepted:
        """Puts in force what alters no protected entry, and none of those to `keep`."""
        receipts = zip(change.receipts)
        self._connection.executemany("INSERT OR IGNORE INTO receipts VALUES (?)", receipts)
        for proposal in self.proposals():  # One from the same runs would teach them twice.
            if set(proposal.change.receipts) & set(change.receipts):
                self.drop_proposal(proposal.id)
        wanted = change.by_id()
        present = self.records(self.latest().number, wanted)
        protected = {
            id for id, old in present.items() if not isinstance(old, Calibration) and old.protected
        }
        altered = {id: record for id, record in wanted.items() if record != present.get(id)}
        allowed = {id: new for id, new in altered.items() if id not in protected and id not in keep}
        left_out = [id for id in altered if id not in allowed]
        return Accepted(self.revise(change.message, allowed), left_out)

    def keep_files(self, files: Iterable[tuple[str, bytes]]) -> None:
        """Each is a SHA-256 and its bytes, which any number of skills and versions share."""
        self._connection.executemany("INSERT OR IGNORE INTO files VALUES (?, ?)", files)

    def add_proposal(self, change: Change, reason: str) -> str:
        proposal = Proposal(
            id=change.fingerprint(),
            created=_now(),
            reason=storable(reason),
            revision=self.latest().number,
            change=change,
        )
        row = (proposal.id, proposal.model_dump_json())
        self._connection.execute("INSERT OR IGNORE INTO proposals VALUES (?, ?)", row)
        return proposal.id

    def drop_proposal(self, id: str) -> None:
        self._connection.execute("DELETE FROM proposals WHERE id = ?", (id,))

    def _end_version(self, id: str, revision: int) -> None:
        update = "UPDATE versions SET removed = ? WHERE id = ? AND removed IS NULL"
        self._connection.execute(update, (revision, id))

    def _add_version(self, record: Record, revision: int) -> None:
        topic = record.topic if isinstance(record, Triplet) else None
        self._connection.execute(
            "INSERT INTO versions (id, kind, topic, added, record) VALUES (?, ?, ?, ?, ?)",
            (record.id, stored_kind(record), topic, revision, record.model_dump_json()),
        )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
