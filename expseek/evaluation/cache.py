"""Keeps the responses of models and of the web on disk, by request."""

import hashlib
import secrets
import sqlite3
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import orjson

from expseek.errors import StoreError
from expseek.models import meter
from expseek.models.replay import Kind
from expseek.private import make_file
from expseek.traces.home import CACHE, CACHE_BEGUN

_SETUP = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS replies (request TEXT PRIMARY KEY, made REAL, response BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS editions (name TEXT PRIMARY KEY, made REAL, conditions TEXT, token TEXT);
CREATE TABLE IF NOT EXISTS fresh_starts (scope TEXT PRIMARY KEY, started REAL);
"""


def fingerprint(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value, str, orjson.OPT_SORT_KEYS)).hexdigest()


class Replayed:
    """What a job has taken from earlier jobs."""

    def __init__(self) -> None:
        self.started = time.time()
        self._found: dict[tuple[Kind, str], float] = {}

    def add(self, kind: Kind, name: str, made: float) -> None:
        if made < self.started:
            self._found[kind, name] = made

    def figures(self) -> dict[str, Any]:
        counts = Counter(kind for kind, _ in self._found)
        oldest = min(self._found.values(), default=None)
        return {
            **{kind: counts[kind] for kind in ("rollouts", "calls", "web")},
            "oldest": oldest and datetime.fromtimestamp(oldest, UTC).isoformat(timespec="seconds"),
            "age_seconds": oldest and round(self.started - oldest, 3),
        }


class ResponseCache:
    """Call it with a request and a way to compute its response. Failures are never kept.

    A response is found only in the `scope` that it was given in. After a `fresh` start no earlier
    one is found, until a job finishes: so one that is killed resumes from its own alone.
    """

    def __init__(self, home: Path, scope: str, *, fresh: bool = False) -> None:
        self.replayed = Replayed()
        self._home, self._scope, self._fresh = home, scope, fresh
        self._database: sqlite3.Connection | None = None
        self._lock = threading.Lock()
        self._in_flight: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()

    def __call__(
        self,
        key: object,
        compute: Callable[[], Any],
        keep: Callable[[Any], bool] = lambda _: True,
        kind: Kind | None = "web",
    ) -> Any:
        request = fingerprint([self._scope, key])
        with self._lock:
            turn = self._in_flight.setdefault(request, threading.Lock())
        with turn:  # Arms that share a step wait for it instead of each paying for it.
            query = "SELECT made, response FROM replies WHERE request = ? AND made >= ?"
            if row := self._run(query, request, self._earliest()):
                if kind:
                    self.replayed.add(kind, request, row[0])
                    meter.count_age(row[0])
                return orjson.loads(zlib.decompress(row[1]))
            response = compute()
            if keep(response):
                packed = zlib.compress(orjson.dumps(response), 1)
                self._run("REPLACE INTO replies VALUES (?, ?, ?)", request, time.time(), packed)
            return response

    def edition(self, name: str, conditions: str) -> str:
        """A token that lasts while `name`'s conditions begin so, and never returns once it ends."""
        self._run(
            "REPLACE INTO editions SELECT ?1, ?2, ?3, ?4 WHERE NOT EXISTS "
            "(SELECT 1 FROM editions WHERE name = ?1 AND instr(conditions, ?3) = 1 AND made >= ?5)",
            *(name, time.time(), conditions, secrets.token_hex(4), self._earliest()),
        )
        return str(self._run("SELECT token FROM editions WHERE name = ?", name)[0])

    def finish(self) -> None:
        self._run("DELETE FROM fresh_starts WHERE scope = ?", self._scope)

    def _earliest(self) -> float:
        row = self._run("SELECT started FROM fresh_starts WHERE scope = ?", self._scope)
        return self.replayed.started if self._fresh else row[0] if row else 0.0

    def _run(self, statement: str, *values: object) -> Any:
        with self._lock:
            try:
                self._database = self._database or self._open()
                return self._database.execute(statement, values).fetchone()
            except (OSError, sqlite3.Error) as error:
                folder, advice = (self._home / CACHE).parent, "free some space, or delete it"
                raise StoreError(f"cannot use the folder {folder} ({error}): {advice}") from error

    def _open(self) -> sqlite3.Connection:
        make_file(self._home / CACHE_BEGUN)
        make_file(self._home / CACHE)
        database = sqlite3.connect(
            self._home / CACHE, timeout=60, isolation_level=None, check_same_thread=False
        )
        database.executescript(_SETUP)
        if self._fresh:
            start = self._scope, self.replayed.started
            database.execute("REPLACE INTO fresh_starts VALUES (?, ?)", start)
        return database
