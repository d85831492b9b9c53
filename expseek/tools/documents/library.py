"""The user's documents, on an index that follows the files and is shared between processes."""

import hashlib
import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from filelock import FileLock

from expseek.errors import StoreError
from expseek.settings import Settings
from expseek.tools.documents import files, index, lookup
from expseek.tools.documents.connections import Connections
from expseek.tools.documents.reading import UNOPENED, Document, read_file
from expseek.tools.observation import Hit

T = TypeVar("T")

ALWAYS_SCANNED_ENTRIES = 200
REST_PER_SCAN_TIME = 30
_FILES_PER_COMMIT = 500
_NEVER_REFRESHED = ""
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT_VTAB)

logger = logging.getLogger(__name__)


class Report(NamedTuple):
    files: int
    documents: int
    images: int
    problems: list[str]


class Library:
    def __init__(self, docs: Path, home: Path) -> None:
        self._docs, self._home = docs, home
        digest = hashlib.sha256(bytes(docs)).hexdigest()[:16]
        self._path = home / "indexes" / f"{digest}-{index.VERSION}.sqlite"
        self._refreshing = threading.Lock()
        self._connections = Connections(self._path)
        self._scan = files.Scan()
        self._index_signature: str | None = _NEVER_REFRESHED
        self._next_scan = 0.0
        self._warned: set[str] = set()

    def search(self, query: str) -> list[Hit]:
        found = self.transact(lambda database: lookup.search(database, query))
        if any(map(self._has_changed, {name for name, _ in found})):
            found = self.transact(lambda database: lookup.search(database, query), rescan=True)
        return [hit for _, hit in found]

    def find(self, *names: str) -> Document | None:
        """The document that the first of these names fits. Raises InputError if several do."""
        inside = f"{self.folder}/"
        names = tuple(name.removeprefix(f"file://{inside}").removeprefix(inside) for name in names)
        found = self.transact(lambda database: lookup.find(database, names))
        if not found or self._has_changed(found[0]):
            found = self.transact(lambda database: lookup.find(database, names), rescan=True)
        return found[1] if found else None

    def has_documents(self) -> bool:
        def any_document(database: sqlite3.Connection) -> bool:
            rows = database.execute("SELECT 1 FROM documents UNION ALL SELECT 1 FROM pictures")
            return bool(rows.fetchone())

        return self.transact(any_document) or self.transact(any_document, rescan=True)

    def report(self) -> Report:
        def count(database: sqlite3.Connection) -> Report:
            counts = database.execute("SELECT count(DISTINCT file), count(*) FROM documents")
            indexed, documents = counts.fetchone()
            (images,) = database.execute("SELECT count(*) FROM pictures").fetchone()
            others = [f"{name}: not a {files.KINDS} file" for name in self._scan.other_kinds]
            problems = self._problems(database) + sorted(others)
            return Report(indexed, documents, images, problems)

        return self.transact(count, rescan=True)

    @cached_property
    def folder(self) -> Path:
        return self._docs.parent if self._docs.is_file() else self._docs

    def _has_changed(self, name: str) -> bool:
        return files.signature(self.folder / name) != self._scan.signatures.get(name)

    def transact(self, query: Callable[[sqlite3.Connection], T], *, rescan: bool = False) -> T:
        """Run `query` in one transaction, on an index that has caught up with the files."""

        def attempt() -> T:
            if not self._is_current(rescan):
                with self._refreshing:
                    if not self._is_current(rescan=True):  # Another thread may have caught up.
                        self._refresh()
            with self._connections.borrow() as database, database:
                database.execute("BEGIN")
                return query(database)

        try:
            try:
                return attempt()
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode not in _DAMAGED:
                    raise
                self._path.unlink(missing_ok=True)  # The files hold everything that it did.
                return attempt()
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"cannot use the index {self._path} ({error}): check --home") from None

    def _is_current(self, rescan: bool) -> bool:
        """Takes no lock, so that searches of unchanged files never wait for each other."""
        if files.signature(self._path) != self._index_signature:
            return False
        if not rescan and time.monotonic() < self._next_scan:
            return True
        started = time.monotonic()
        scan = files.scan(self._docs, self._home)
        if scan != self._scan:
            self._next_scan = 0.0
            return False
        self._rest(time.monotonic() - started)
        return True

    def _rest(self, scan_seconds: float) -> None:
        if self._scan.entries > ALWAYS_SCANNED_ENTRIES:
            self._next_scan = time.monotonic() + REST_PER_SCAN_TIME * scan_seconds

    def _refresh(self) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._connections = Connections(self._path)  # The file may have been replaced.
        with FileLock(self._path.with_suffix(".lock")), self._connections.borrow() as database:
            database.executescript(f"PRAGMA foreign_keys = ON; {index.SCHEMA}")
            started = time.monotonic()
            scan = files.scan(self._docs, self._home)
            scan_seconds = time.monotonic() - started
            indexed = set(database.execute("SELECT name, signature FROM files"))
            stale = indexed ^ set(scan.signatures.items())
            if self._index_signature == _NEVER_REFRESHED:  # A drive may be back, with no change.
                unopened = "SELECT name, signature FROM files WHERE instr(problem, ?) = 1"
                stale.update(database.execute(unopened, (UNOPENED,)))
            changed = sorted({name for name, _ in stale})
            for start in range(0, len(changed), _FILES_PER_COMMIT):
                self._update(database, changed[start : start + _FILES_PER_COMMIT], scan)
            self._scan, self._index_signature = scan, files.signature(self._path)
            self._rest(scan_seconds)
            for problem in self._problems(database) + scan.unread_documents():
                if problem not in self._warned:
                    self._warned.add(problem)
                    logger.warning("Skipped %s", problem)

    def _update(self, database: sqlite3.Connection, names: list[str], scan: files.Scan) -> None:
        with database:
            database.execute("BEGIN IMMEDIATE")
            update = index.Update(database)
            for name in names:
                update.remove(name)
                if name in scan.signatures:
                    update.add(name, scan.signatures[name], read_file(self.folder / name, name))
            update.finish()

    def _problems(self, database: sqlite3.Connection) -> list[str]:
        rows = database.execute("SELECT name, problem FROM files WHERE problem IS NOT NULL")
        return sorted([*self._scan.problems, *(f"{name}: {problem}" for name, problem in rows)])


_shared_library = lru_cache(maxsize=32)(Library)


def library_for(settings: Settings) -> Library | None:
    """The process's one library for these documents. Nothing is read until it is used."""
    return _shared_library(settings.docs, settings.home) if settings.docs else None
