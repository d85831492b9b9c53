"""The journal's SQLite file: its format, its transactions and its failures."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from expseek.errors import StoreError

FORMAT_VERSION = 1
_WAIT_SECONDS = 60

# A row of `versions` belongs to the revisions from `added` up to, but not including, `removed`.
_SCHEMA = f"""
BEGIN;
CREATE TABLE revisions (
    number INTEGER PRIMARY KEY, token TEXT NOT NULL, created TEXT NOT NULL,
    message TEXT NOT NULL, counts TEXT NOT NULL
);
CREATE TABLE versions (
    position INTEGER PRIMARY KEY, id TEXT NOT NULL, kind TEXT NOT NULL, topic TEXT,
    added INTEGER NOT NULL, removed INTEGER, record TEXT NOT NULL
);
CREATE INDEX versions_by_id ON versions (id);
CREATE INDEX versions_by_topic ON versions (kind, topic);
CREATE INDEX versions_by_added ON versions (added);
CREATE INDEX versions_by_removed ON versions (removed) WHERE removed IS NOT NULL;
CREATE TABLE vectors (
    embedder TEXT NOT NULL, digest TEXT NOT NULL, vector BLOB NOT NULL,
    PRIMARY KEY (embedder, digest)
);
CREATE TABLE receipts (key TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE proposals (id TEXT PRIMARY KEY, proposal TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

_FOLDER_ADVICE = "check the disk's free space and the folder's permissions, or use another --home"
_DAMAGE_ADVICE = "restore it from a backup, or move it away to start with no knowledge"
_SQLITE_ADVICE = {
    "SQLITE_BUSY": "another process is writing to it, so try again",
    "SQLITE_CORRUPT": _DAMAGE_ADVICE,
    "SQLITE_NOTADB": _DAMAGE_ADVICE,
    "SQLITE_ERROR": _DAMAGE_ADVICE,
}


@contextmanager
def store_errors(path: Path) -> Iterator[None]:
    """Turns failures of the disk and of SQLite into a line that says what to do."""
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise StoreError(f"cannot use {path} ({reason}): {_FOLDER_ADVICE}") from error
    except sqlite3.Error as error:
        advice = _SQLITE_ADVICE.get(getattr(error, "sqlite_errorname", ""), _FOLDER_ADVICE)
        raise StoreError(f"cannot use {path} ({error}): {advice}") from error


class Database:
    """Connects for each operation, so threads share nothing and no file stays open."""

    def __init__(self, path: Path, connection: sqlite3.Connection | None = None) -> None:
        self.path = path
        self._held = connection

    def within(self, transaction: sqlite3.Connection) -> "Database":
        """The same file, as that transaction reads it."""
        return Database(self.path, transaction)

    def read(self, query: str, **values: object) -> list[Any]:
        """The query's rows. A journal that was never written has none, and is not created."""
        with store_errors(self.path):
            if self._held:
                return self._held.execute(query, values).fetchall()
            if not self.path.exists():
                return []
            with closing(self._connect()) as connection:
                if not self._has_schema(connection):
                    return []
                return connection.execute(query, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """The only writer until the block ends. All of the block is kept, or none of it."""
        with store_errors(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(self._connect()) as connection:
                if not self._has_schema(connection):
                    self._create_schema(connection)
                connection.execute("BEGIN IMMEDIATE")
                yield connection
                connection.execute("COMMIT")

    def copy_to(self, path: Path) -> None:
        """One whole revision, whatever is being written meanwhile."""
        if self.read("SELECT 1"):
            with store_errors(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                with closing(self._connect()) as source, closing(sqlite3.connect(path)) as copy:
                    source.backup(copy)

    def verify(self) -> None:
        """Raises unless the file is whole and can be written."""
        with self.transaction() as connection:
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise self.damaged()

    def damaged(self) -> StoreError:
        return StoreError(f"{self.path} is damaged: {_DAMAGE_ADVICE}")

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, timeout=_WAIT_SECONDS, isolation_level=None)

    def _has_schema(self, connection: sqlite3.Connection) -> bool:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{self.path} has format {version}, and this expseek reads up to "
                f"{FORMAT_VERSION}: upgrade expseek, or use another --home"
            )
        return bool(version)

    def _create_schema(self, connection: sqlite3.Connection) -> None:
        # Of two connections that switch to WAL at once, SQLite fails one without waiting.
        with FileLock(self.path.with_suffix(".lock"), timeout=_WAIT_SECONDS):
            if not self._has_schema(connection):
                connection.execute("PRAGMA journal_mode = WAL")
                connection.executescript(_SCHEMA)
