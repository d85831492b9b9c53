"""The journal's SQLite file: its format, its transactions and its failures."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from expseek.errors import StoreError
from expseek.private import make_file, private_lock

_WAIT_SECONDS = 60
_LOCKLESS = "win32-none" if os.name == "nt" else "unix-none"

# A row of `versions` belongs to the revisions from `added` up to, but not including, `removed`.
_FIRST_SCHEMA = """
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
"""
# Each makes the next format of the one before. Only a write migrates: all of them can be read.
_MIGRATIONS = (_FIRST_SCHEMA, "CREATE TABLE files (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL);")
FORMAT_VERSION = len(_MIGRATIONS)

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
            try:
                return self._rows(self._connect(), query, values)
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
                    raise
                return self._rows(self._connect_without_writing(), query, values)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """The only writer until the block ends. All of the block is kept, or none of it."""
        with store_errors(self.path):
            make_file(self.path)
            with closing(self._connect()) as connection:
                if self._version(connection) < FORMAT_VERSION:
                    self._migrate(connection)
                connection.execute("BEGIN IMMEDIATE")
                yield connection
                connection.execute("COMMIT")

    def copy_to(self, path: Path) -> None:
        """One whole revision, whatever is being written meanwhile."""
        if self.read("SELECT 1"):
            with store_errors(path):
                make_file(path)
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

    def _connect_without_writing(self) -> sqlite3.Connection:
        """For a folder in which SQLite cannot make the files that readers of a WAL share."""
        has_log = Path(f"{self.path}-wal").exists()
        options = f"mode=ro&vfs={_LOCKLESS}" if has_log else "immutable=1"
        connection = sqlite3.connect(f"{self.path.absolute().as_uri()}?{options}", uri=True)
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # Indexes the log in memory.
        return connection

    def _rows(self, connection: sqlite3.Connection, query: str, values: Any) -> list[Any]:
        with closing(connection):
            return connection.execute(query, values).fetchall() if self._version(connection) else []

    def _version(self, connection: sqlite3.Connection) -> int:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{self.path} has format {version}, and this expseek reads up to "
                f"{FORMAT_VERSION}: upgrade expseek, or use another --home"
            )
        return int(version)

    def _migrate(self, connection: sqlite3.Connection) -> None:
        # Of two connections that switch to WAL at once, SQLite fails one without waiting.
        with private_lock(self.path.with_suffix(".lock"), _WAIT_SECONDS):
            if steps := "".join(_MIGRATIONS[self._version(connection) :]):
                connection.execute("PRAGMA journal_mode = WAL")
                connection.executescript(
                    f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
                )
