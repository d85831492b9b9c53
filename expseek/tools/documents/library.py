"""The user's documents, on an index that follows the files and is shared between processes."""

import hashlib
import logging
import os
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from expseek.errors import StoreError
from expseek.private import make_file, private_lock
from expseek.settings import Settings
from expseek.text import counted
from expseek.tools.documents import index, scanning
from expseek.tools.documents.contents import UNOPENED, Document, read_file
from expseek.tools.observation import DocumentsAwayError, Hit

T = TypeVar("T")

ALWAYS_SCANNED_ENTRIES = 200
REST_PER_SCAN_TIME = 30
_FILES_PER_COMMIT = 500
_NEVER_REFRESHED = ""
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT_VTAB)

logger = logging.getLogger(__name__)

_BUSY_SECONDS = 600
_MOST_IDLE = 8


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
        self._connections = _Connections(self._path)
        self._scan = scanning.Scan()
        self._index_signature: str | None = _NEVER_REFRESHED
        self._next_scan = 0.0
        self._warned: set[str] = set()

    def search(self, query: str) -> list[Hit]:
        found = self.transact(lambda database: index.search(database, query))
        if self._have_changed({name for name, _ in found}):
            found = self.transact(lambda database: index.search(database, query), rescan=True)
        return [hit for _, hit in found]

    def find(self, *names: str) -> Document | None:
        """The document that the first of these names fits. Raises InputError if several do."""
        for place in (self._docs, scanning.target_of(self._docs)):
            inside = f"{place.parent if place.is_file() else place}/"
            names = tuple(n.removeprefix(f"file://{inside}").removeprefix(inside) for n in names)
        found = self.transact(lambda database: index.find(database, names))
        if not found or self._have_changed([found[0]]):
            found = self.transact(lambda database: index.find(database, names), rescan=True)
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
            others = [f"{name}: not a {scanning.KINDS} file" for name in self._scan.other_kinds]
            problems = self._problems(database) + sorted(others)
            return Report(indexed, documents, images, problems)

        return self.transact(count, rescan=True)

    @property
    def folder(self) -> Path:
        """What the names in the latest results are relative to."""
        return self._scan.folder

    def _have_changed(self, names: Collection[str]) -> bool:
        scan = self._scan
        if any(
            scanning.signature(scan.folder / name) != scan.signatures.get(name) for name in names
        ):
            return True
        paths = [scan.folder / name for name in names]
        targets = [scanning.target_of(path) for path in paths if path.is_symlink()]
        return scanning.any_ignored(scan.root, paths + targets)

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
        if scanning.signature(self._path) != self._index_signature:
            return False
        if not rescan and time.monotonic() < self._next_scan and self._is_in_place():
            return True
        started = time.monotonic()
        scan = self._scan_now()
        if scan != self._scan:
            self._next_scan = 0.0
            return False
        self._rest(time.monotonic() - started)
        return True

    def _is_in_place(self) -> bool:
        """Whether `docs` leads where it did, and that still holds something."""
        try:
            with os.scandir(self._docs) as listing:
                return any(listing) and scanning.target_of(self._docs) == self._scan.root
        except OSError:
            return False

    def _scan_now(self) -> scanning.Scan:
        """A drive that is unmounted leaves an empty folder."""
        scan = scanning.scan(self._docs, self._home)
        is_emptied = self._scan.signatures and not (scan.entries or scan.signatures)
        if scan.outage or is_emptied:
            raise self._away(scan.outage or "it has become empty")
        return scan

    def _away(self, cause: str) -> DocumentsAwayError:
        return DocumentsAwayError(f"cannot read --docs {self._docs} ({cause})")

    def _rest(self, scan_seconds: float) -> None:
        if self._scan.entries > ALWAYS_SCANNED_ENTRIES:
            self._next_scan = time.monotonic() + REST_PER_SCAN_TIME * scan_seconds

    def _refresh(self) -> None:
        make_file(self._path)
        index.remove_outdated(self._path.parent)
        self._connections = _Connections(self._path)  # The file may have been replaced.
        lock = private_lock(self._path.with_suffix(".lock"))
        with lock, self._connections.borrow() as database:
            database.executescript(
                f"PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; {index.SCHEMA}"
            )
            started = time.monotonic()
            scan = self._scan_now()
            scan_seconds = time.monotonic() - started
            indexed = set(database.execute("SELECT name, signature FROM files"))
            stale = indexed ^ set(scan.signatures.items())
            if self._index_signature == _NEVER_REFRESHED:  # A drive may be back, with no change.
                unopened = "SELECT name, signature FROM files WHERE instr(problem, ?) = 1"
                stale.update(database.execute(unopened, (UNOPENED,)))
            changed = sorted({name for name, _ in stale})
            for start in range(0, len(changed), _FILES_PER_COMMIT):
                self._update(database, changed[start : start + _FILES_PER_COMMIT], scan)
            if any(name not in scan.signatures for name in changed):
                index.erase_removed(database)
            self._scan, self._index_signature = scan, scanning.signature(self._path)
            self._rest(scan_seconds)
            for problem in self._problems(database) + scan.unread_documents():
                if problem not in self._warned:
                    self._warned.add(problem)
                    logger.warning("Skipped %s", problem)

    def _update(self, database: sqlite3.Connection, names: list[str], scan: scanning.Scan) -> None:
        with database:
            database.execute("BEGIN IMMEDIATE")
            update = index.Update(database)
            for name in names:
                update.remove(name)
                if name in scan.signatures:
                    contents = read_file(scan.folder / name, name)
                    if contents.problem and not scan.root.exists():
                        raise self._away("it went away while it was read")
                    update.add(name, scan.signatures[name], contents)
            update.finish()

    def _problems(self, database: sqlite3.Connection) -> list[str]:
        rows = database.execute("SELECT name, problem FROM files WHERE problem IS NOT NULL")
        named = sorted([*self._scan.problems, *(f"{name}: {problem}" for name, problem in rows)])
        (keys,) = database.execute("SELECT sum(private_keys) FROM files").fetchone()
        counts = []
        if ignored := self._scan.ignored:
            counts.append(
                f"{counted(ignored, 'file or folder', 'files or folders')} that Git ignores"
            )
        if keys:
            counts.append(counted(keys, "private key"))
        return [" and ".join(counts), *named] if counts else named


_shared_library = lru_cache(maxsize=32)(Library)


def library_for(settings: Settings) -> Library | None:
    """The process's one library for these documents. Nothing is read until it is used."""
    return _shared_library(settings.docs, settings.home) if settings.docs else None


class _Connection(sqlite3.Connection):
    def __del__(self) -> None:
        self.close()


class _Connections:
    """Kept between queries: opening one costs more than a search."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._idle: deque[sqlite3.Connection] = deque(maxlen=_MOST_IDLE)

    @contextmanager
    def borrow(self) -> Iterator[sqlite3.Connection]:
        """For one thread at a time. A connection that met an error is not used again."""
        try:
            database = self._idle.pop()
        except IndexError:
            database = _Connection(
                self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        try:
            yield database
        except BaseException:
            database.close()
            raise
        self._idle.append(database)
