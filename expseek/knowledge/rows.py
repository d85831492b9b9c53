"""The journal's rows as they are stored, for copying to a Chroma server and back."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from expseek.knowledge.database import Database


class RevisionRow(NamedTuple):
    number: int
    token: str
    created: str
    message: str
    counts: str


class VersionRow(NamedTuple):
    position: int
    id: str
    kind: str
    topic: str | None
    added: int
    removed: int | None
    record: str


def revisions_after(database: Database, after: int) -> list[RevisionRow]:
    query = "SELECT * FROM revisions WHERE number > :after ORDER BY number"
    return [RevisionRow(*row) for row in database.read(query, after=after)]


def versions_where(database: Database, event: str, after: int, until: int) -> list[VersionRow]:
    """Those that were `added`, or `removed`, by these revisions."""
    query = f"SELECT * FROM versions WHERE {event} > :after AND {event} <= :until"
    return [VersionRow(*row) for row in database.read(query, after=after, until=until)]


def later_versions(database: Database, after: int) -> set[int]:
    """The positions of those that were added since, and are not the first of their id."""
    query = (
        "SELECT position FROM versions AS this WHERE added > :after AND position > "
        "(SELECT min(position) FROM versions WHERE id = this.id)"
    )
    return {position for (position,) in database.read(query, after=after)}


def write_rows(
    connection: sqlite3.Connection, revisions: Iterable[RevisionRow], versions: Iterable[VersionRow]
) -> None:
    connection.executemany("REPLACE INTO revisions VALUES (?, ?, ?, ?, ?)", revisions)
    connection.executemany("REPLACE INTO versions VALUES (?, ?, ?, ?, ?, ?, ?)", versions)


def clear_rows(connection: sqlite3.Connection) -> None:
    connection.execute("DELETE FROM revisions")
    connection.execute("DELETE FROM versions")
