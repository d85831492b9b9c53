"""Every version of every record, by revision. All else can be rebuilt from this."""

import json
import secrets
import sqlite3
from collections import Counter
from collections.abc import Collection, Container, Iterable, Mapping
from datetime import UTC, datetime
from typing import Annotated, NamedTuple, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from expseek.errors import InputError
from expseek.knowledge.changes import Accepted, Change, Proposal
from expseek.knowledge.database import Database
from expseek.knowledge.records import (
    Calibration,
    Entry,
    EntryKind,
    Record,
    Triplet,
    file_hashes,
    starter_triplets,
    stored_kind,
)
from expseek.text import storable

_CALIBRATION = "calibration"
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="kind")])
_BAND = TypeAdapter(Calibration)
_PROPOSAL = TypeAdapter(Proposal)
_Parsed = TypeVar("_Parsed")
_AMONG = "IN (SELECT value FROM json_each(:ids))"
_CURRENT = "added <= :revision AND (removed IS NULL OR removed > :revision)"
_REVISIONS = "SELECT number, token, counts FROM revisions"
_LATEST = f"{_REVISIONS} ORDER BY number DESC LIMIT 1"


class Revision(NamedTuple):
    """`token` tells it from the same number in a journal that was restored or begun again."""

    number: int
    token: str
    counts: Mapping[str, int]


class Version(NamedTuple):
    """A record as it was from revision `added` until revision `removed`.

    A starter gets a row when it is first changed or removed, with that revision as both.
    """

    added: int
    removed: int | None
    record: Record


class LogLine(NamedTuple):
    revision: int
    created: str
    message: str
    added: int
    changed: int
    removed: int


def _revision(rows: list[tuple[int, str, str]]) -> Revision:
    number, token, counts = rows[0] if rows else (0, "", "{}")
    return Revision(number, token, json.loads(counts))


class Journal:
    def __init__(self, database: Database) -> None:
        self.database = database

    def latest(self) -> Revision:
        return _revision(self.database.read(_LATEST))

    def revision(self, number: int) -> Revision | None:
        # As text, because SQLite cannot bind a number of more than 64 bits.
        found = _revision(self.database.read(f"{_REVISIONS} WHERE number = :n", n=str(number)))
        return found if found.number == number else None

    def entries(self, revision: int, kind: EntryKind) -> list[Entry]:
        return self._entries(revision, "kind = :kind", kind=kind)

    def starters(self, revision: int, ids: Iterable[str] | None = None) -> list[Triplet]:
        """Those that no revision up to this one has changed or removed."""
        shipped = starter_triplets()
        if not (wanted := [id for id in (shipped if ids is None else ids) if id in shipped]):
            return []
        query = (
            "SELECT id FROM versions INDEXED BY versions_by_id "
            f"WHERE id {_AMONG} AND added <= :revision"
        )
        rows = self.database.read(query, revision=revision, ids=json.dumps(wanted))
        return [shipped[id] for id in wanted if (id,) not in rows]

    def with_ids(self, revision: int, ids: Collection[str]) -> list[Entry]:
        stored = self._entries(revision, f"id {_AMONG}", "id", ids=json.dumps(list(ids)))
        return [*stored, *self.starters(revision, ids)]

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

    def calibrations(self, revision: int) -> list[Calibration]:
        query = f"SELECT record FROM versions WHERE kind = '{_CALIBRATION}' AND {_CURRENT}"
        return [self._parse(_BAND, row[0]) for row in self.database.read(query, revision=revision)]

    def records(self, revision: int, ids: Collection[str]) -> dict[str, Record]:
        query = (
            "SELECT id, kind, record FROM versions INDEXED BY versions_by_id "
            f"WHERE id {_AMONG} AND {_CURRENT}"
        )
        rows = self.database.read(query, revision=revision, ids=json.dumps(list(ids)))
        stored = {id: self.record(kind, record) for id, kind, record in rows}
        return stored | {triplet.id: triplet for triplet in self.starters(revision, ids)}

    def difference(self, start: int, end: int, message: str = "") -> Change:
        """The change that turns one revision into the other, in either direction."""
        query = (
            "SELECT id FROM versions WHERE added > :low AND added <= :high "
            "OR removed > :low AND removed <= :high GROUP BY id ORDER BY max(position)"
        )
        ids = [id for (id,) in self.database.read(query, low=min(start, end), high=max(start, end))]
        before, after = self.records(start, ids), self.records(end, ids)
        return Change(
            message=message,
            put=tuple(after[id] for id in ids if id in after and after[id] != before.get(id)),
            remove=tuple(id for id in ids if id in before and id not in after),
        )

    def versions(self, ids: Iterable[str]) -> list[Version]:
        """Every version that these ids have had, oldest first."""
        query = (
            f"SELECT added, removed, kind, record FROM versions WHERE id {_AMONG} ORDER BY position"
        )
        rows = self.database.read(query, ids=json.dumps(list(ids)))
        return [Version(added, removed, self.record(*rest)) for added, removed, *rest in rows]

    def ids(self) -> list[str]:
        """Of every record that any revision has held."""
        return [id for (id,) in self.database.read("SELECT DISTINCT id FROM versions")]

    def log(self, numbers: Iterable[int]) -> list[LogLine]:
        """These revisions, newest first."""
        query = f"""
            SELECT number, created, message,
                (SELECT count(*) FROM versions WHERE added = number AND removed IS NOT number),
                (SELECT count(*) FROM versions WHERE removed = number),
                (SELECT count(*) FROM versions WHERE added = number AND removed IS NOT number
                    AND id IN (SELECT id FROM versions WHERE removed = number))
            FROM revisions WHERE number {_AMONG} ORDER BY number DESC
        """
        rows = self.database.read(query, ids=json.dumps(list(numbers)))
        return [
            LogLine(number, created, message, begun - changed, changed, ended - changed)
            for number, created, message, begun, ended, changed in rows
        ]

    def receipts(self) -> set[str]:
        return {key for (key,) in self.database.read("SELECT key FROM receipts")}

    def received(self, keys: Iterable[str]) -> set[str]:
        query = f"SELECT key FROM receipts WHERE key {_AMONG}"
        return {key for (key,) in self.database.read(query, ids=json.dumps(list(keys)))}

    def proposals(self) -> list[Proposal]:
        rows = self.database.read("SELECT proposal FROM proposals ORDER BY rowid")
        return [self._parse(_PROPOSAL, proposal) for (proposal,) in rows]

    def proposal(self, id: str) -> Proposal:
        for (text,) in self.database.read("SELECT proposal FROM proposals WHERE id = :id", id=id):
            return self._parse(_PROPOSAL, text)
        raise InputError(f"there is no proposal {id}: see expseek kb proposals")

    def file(self, sha256: str) -> bytes:
        for (data,) in self.database.read("SELECT data FROM files WHERE sha256 = :s", s=sha256):
            return bytes(data)
        raise self.database.damaged()

    def lacking_files(self, records: Iterable[Record]) -> set[str]:
        """The hashes of those of the skills' files that are not here."""
        if not (wanted := file_hashes(records)):
            return set()
        query = f"SELECT sha256 FROM files WHERE sha256 {_AMONG}"
        return wanted - {row[0] for row in self.database.read(query, ids=json.dumps(list(wanted)))}

    def vectors(self, embedder: str, digests: Iterable[str]) -> dict[str, bytes]:
        query = f"SELECT digest, vector FROM vectors WHERE embedder = :embedder AND digest {_AMONG}"
        return dict(self.database.read(query, embedder=embedder, ids=json.dumps(list(digests))))

    def any_vector(self, embedder: str) -> bytes | None:
        query = "SELECT vector FROM vectors WHERE embedder = :embedder LIMIT 1"
        return next((vector for (vector,) in self.database.read(query, embedder=embedder)), None)

    def keep_vectors(self, embedder: str, vectors: Mapping[str, bytes]) -> None:
        rows = ((embedder, digest, vector) for digest, vector in vectors.items())
        with self.database.transaction() as connection:
            connection.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?, ?)", rows)

    def _entries(
        self, revision: int, wanted: str, index: str = "topic", limit: int = -1, **values: object
    ) -> list[Entry]:
        # The index is named because SQLite, with no statistics, may scan by revision instead.
        query = (
            f"SELECT record FROM versions INDEXED BY versions_by_{index} WHERE {wanted} "
            f"AND kind != '{_CALIBRATION}' AND {_CURRENT} ORDER BY position LIMIT :limit"
        )
        rows = self.database.read(query, revision=revision, limit=limit, **values)
        return [self._parse(_ENTRY, record) for (record,) in rows]

    def record(self, kind: str, record: str) -> Record:
        return self._parse(_BAND, record) if kind == _CALIBRATION else self._parse(_ENTRY, record)

    def _parse(self, adapter: TypeAdapter[_Parsed], text: str) -> _Parsed:
        try:
            return adapter.validate_json(text)
        except ValidationError as error:
            raise self.database.damaged() from error


class Transaction(Journal):
    """One write. It reads as the journal does, and what it reads stays true until it ends."""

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
