"""Every version of every record, by revision. All else can be rebuilt from this."""

import json
import secrets
import sqlite3
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from expseek.errors import InputError
from expseek.knowledge.database import Database
from expseek.knowledge.records import Calibration, Entry, EntryKind, Record, Triplet
from expseek.text import storable

_CALIBRATION = "calibration"
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="kind")])
_CURRENT = "added <= :revision AND (removed IS NULL OR removed > :revision)"
_REVISIONS = "SELECT number, token, counts FROM revisions"
_LATEST = f"{_REVISIONS} ORDER BY number DESC LIMIT 1"


class Revision(NamedTuple):
    """`token` tells it from the same number in a journal that was restored or begun again."""

    number: int
    token: str
    counts: Mapping[str, int]


def _revision(rows: list[tuple[int, str, str]]) -> Revision:
    number, token, counts = rows[0] if rows else (0, "", "{}")
    return Revision(number, token, json.loads(counts))


class Journal:
    def __init__(self, path: Path) -> None:
        self.database = Database(path)

    def latest(self) -> Revision:
        return _revision(self.database.read(_LATEST))

    def revision(self, number: int) -> Revision | None:
        found = _revision(self.database.read(f"{_REVISIONS} WHERE number = :n", n=number))
        return found if found.number == number else None

    def entries(self, revision: int, kind: EntryKind) -> list[Entry]:
        return self._entries(revision, "kind = :kind", kind=kind)

    def with_ids(self, revision: int, ids: Iterable[str]) -> list[Entry]:
        wanted = "id IN (SELECT value FROM json_each(:ids))"
        return self._entries(revision, wanted, "id", ids=json.dumps(list(ids)))

    def on_topic(self, revision: int, kind: EntryKind, topic: str, limit: int) -> list[Entry]:
        wanted = "kind = :kind AND topic = :topic"
        return self._entries(revision, wanted, limit=limit, kind=kind, topic=storable(topic))

    def only_in(self, revision: int, other: int) -> list[Entry]:
        """The versions that `revision` has and `other` lacks, read in time with their number."""
        if revision > other:
            return self._entries(revision, "added > :other", "added", other=other)
        return self._entries(
            revision, "removed > :revision AND removed <= :other", "removed", other=other
        )

    def topics(self, revision: int, kind: EntryKind) -> list[str]:
        query = (
            f"SELECT topic FROM versions WHERE kind = :kind AND {_CURRENT} "
            "GROUP BY topic ORDER BY min(position)"
        )
        return [topic for (topic,) in self.database.read(query, revision=revision, kind=kind)]

    def calibration(self, revision: int, id: str) -> Calibration | None:
        query = f"SELECT record FROM versions WHERE id = :id AND {_CURRENT}"
        rows = self.database.read(query, revision=revision, id=id)
        try:
            return Calibration.model_validate_json(rows[0][0]) if rows else None
        except ValidationError as error:
            raise self.database.damaged() from error

    def vectors(self, embedder: str, digests: Iterable[str]) -> dict[str, bytes]:
        query = (
            "SELECT digest, vector FROM vectors "
            "WHERE embedder = :embedder AND digest IN (SELECT value FROM json_each(:digests))"
        )
        return dict(self.database.read(query, embedder=embedder, digests=json.dumps(list(digests))))

    def any_vector(self, embedder: str) -> bytes | None:
        query = "SELECT vector FROM vectors WHERE embedder = :embedder LIMIT 1"
        return next((vector for (vector,) in self.database.read(query, embedder=embedder)), None)

    def keep_vectors(self, embedder: str, vectors: Mapping[str, bytes]) -> None:
        with self.database.transaction() as connection:
            _insert_vectors(connection, embedder, vectors)

    def commit(
        self,
        message: str,
        changes: Mapping[str, Record | None],
        embedder: str,
        vectors: Mapping[str, bytes],
    ) -> int:
        """Makes each id hold its record, or nothing. Returns the latest revision's number."""
        with self.database.transaction() as connection:
            latest = _revision(connection.execute(_LATEST).fetchall())
            number, counts = latest.number + 1, Counter(latest.counts)
            for id, record in changes.items():
                counts.update(_replace(connection, number, id, record))
            if not connection.total_changes:
                return latest.number
            _insert_vectors(connection, embedder, vectors)
            created = datetime.now(UTC).isoformat(timespec="seconds")
            connection.execute(
                "INSERT INTO revisions VALUES (?, ?, ?, ?, ?)",
                (number, secrets.token_hex(8), created, storable(message), json.dumps(counts)),
            )
        return number

    def _entries(
        self, revision: int, wanted: str, index: str = "topic", limit: int = -1, **values: object
    ) -> list[Entry]:
        # The index is named because SQLite, with no statistics, may scan by revision instead.
        query = (
            f"SELECT record FROM versions INDEXED BY versions_by_{index} WHERE {wanted} "
            f"AND kind != '{_CALIBRATION}' AND {_CURRENT} ORDER BY position LIMIT :limit"
        )
        rows = self.database.read(query, revision=revision, limit=limit, **values)
        try:
            return [_ENTRY.validate_json(record) for (record,) in rows]
        except ValidationError as error:
            raise self.database.damaged() from error


def _replace(
    connection: sqlite3.Connection, revision: int, id: str, record: Record | None
) -> Counter[str]:
    """Ends the id's current version and adds the record's. Returns how the counts change."""
    query = "SELECT position, kind, record FROM versions WHERE id = ? AND removed IS NULL"
    position, old_kind, old = connection.execute(query, (id,)).fetchone() or (None, "", None)
    new = record.model_dump_json() if record else None
    change: Counter[str] = Counter()
    if old and new and json.loads(old) == json.loads(new):
        return change
    if old:
        update = "UPDATE versions SET removed = ? WHERE position = ?"
        connection.execute(update, (revision, position))
        change[old_kind] -= 1
    if record:
        kind = _CALIBRATION if isinstance(record, Calibration) else record.kind
        if old and kind != old_kind:
            raise InputError(f"the id {id} is taken by an entry of kind {old_kind}: give another")
        topic = record.topic if isinstance(record, Triplet) else None
        connection.execute(
            "INSERT INTO versions (id, kind, topic, added, record) VALUES (?, ?, ?, ?, ?)",
            (id, kind, topic, revision, new),
        )
        change[kind] += 1
    return change


def _insert_vectors(
    connection: sqlite3.Connection, embedder: str, vectors: Mapping[str, bytes]
) -> None:
    rows = ((embedder, digest, vector) for digest, vector in vectors.items())
    connection.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?, ?)", rows)
