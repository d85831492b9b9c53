"""An interpreter for each run, until the run ends, lies idle or has to make room."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

from expseek.tools.sandbox.interpreter import Interpreter

IDLE_SECONDS = 1800.0
SPARE_INTERPRETERS = 16


@dataclass
class Seat:
    """A run's place in the pool. A run that lost its seat gets an unused one."""

    is_used: bool = False
    interpreter: Interpreter | None = None
    callers: int = 0
    turn: threading.Lock = field(default_factory=threading.Lock)
    timer: threading.Timer | None = None

    def vacate(self) -> None:
        if self.interpreter:
            self.interpreter.close()
            self.interpreter = None


class Pool:
    def __init__(self) -> None:
        self._seats: dict[str, Seat] = {}  # The least recently used comes first.
        self._changing = threading.RLock()

    @contextmanager
    def seat(self, key: str, workers: int) -> Iterator[Seat]:
        """The calls of one run take turns."""
        with self._changing:
            seat = self._remove(key) or Seat()
            self._seats[key] = seat
            seat.callers += 1
            for other in list(self._seats):
                if len(self._seats) > workers + SPARE_INTERPRETERS:
                    self._reap(other)
        try:
            with seat.turn:
                yield seat
        finally:
            with self._changing:
                seat.callers -= 1
                if not seat.callers:
                    self._release(key, seat)

    def end(self, key: str) -> None:
        with self._changing:
            seat = self._remove(key)
            if seat and not seat.callers:
                seat.vacate()
            elif seat and (running := seat.interpreter):
                running.kill()  # Its last caller clears up.

    def _release(self, key: str, seat: Seat) -> None:
        if self._seats.get(key) is not seat:
            seat.vacate()
            return
        seat.timer = threading.Timer(IDLE_SECONDS, self._reap, [key])
        seat.timer.daemon = True
        seat.timer.start()

    def _remove(self, key: str) -> Seat | None:
        seat = self._seats.pop(key, None)
        if seat and seat.timer:
            seat.timer.cancel()
        return seat

    def _reap(self, key: str) -> None:
        with self._changing:
            if (seat := self._seats.get(key)) and not seat.callers:
                self.end(key)


@cache
def _pool_of(process: int) -> Pool:
    return Pool()


def shared_pool() -> Pool:
    """A forked process must not use its parent's interpreters."""
    return _pool_of(os.getpid())
