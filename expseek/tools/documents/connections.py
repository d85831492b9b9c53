"""Connections to the index, kept between queries: opening one costs more than a search."""

import sqlite3
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_BUSY_SECONDS = 600
_MOST_IDLE = 8


class _Connection(sqlite3.Connection):
    def __del__(self) -> None:
        self.close()


class Connections:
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
