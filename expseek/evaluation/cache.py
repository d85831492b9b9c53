"""Keeps the responses of models and of the web on disk, by request."""

import hashlib
import sqlite3
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import orjson

from expseek.errors import StoreError

_SETUP = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS responses (request TEXT PRIMARY KEY, response BLOB NOT NULL);
"""


def fingerprint(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value, str, orjson.OPT_SORT_KEYS)).hexdigest()


class ResponseCache:
    """Call it with a request and a way to compute its response. Failures are never kept."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._database: sqlite3.Connection | None = None
        self._lock = threading.Lock()
        self._in_flight: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()

    def __call__(
        self, key: object, compute: Callable[[], Any], keep: Callable[[Any], bool] = lambda _: True
    ) -> Any:
        request = fingerprint(key)
        with self._lock:
            turn = self._in_flight.setdefault(request, threading.Lock())
        with turn:  # Arms that share a step wait for it instead of each paying for it.
            if row := self._run("SELECT response FROM responses WHERE request = ?", request):
                return orjson.loads(zlib.decompress(row[0]))
            response = compute()
            if keep(response):
                packed = zlib.compress(orjson.dumps(response), 1)
                self._run("REPLACE INTO responses VALUES (?, ?)", request, packed)
            return response

    def _run(self, statement: str, *values: object) -> Any:
        with self._lock:
            try:
                if self._database is None:
                    self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    self._database = sqlite3.connect(
                        self._path, timeout=60, isolation_level=None, check_same_thread=False
                    )
                    self._database.executescript(_SETUP)
                return self._database.execute(statement, values).fetchone()
            except (OSError, sqlite3.Error) as error:
                advice = "free some space, or delete that folder"
                raise StoreError(f"cannot use {self._path.parent} ({error}): {advice}") from error
