"""Counts the model calls and tokens spent inside a `with` block."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from expseek.records import Usage, total_usage


@dataclass
class Meter:
    usage: Usage = field(default_factory=total_usage)
    """Replayed calls count as if they were made again, so that runs can be compared."""
    paid: Usage = field(default_factory=total_usage)
    replayed_seconds: float = 0.0
    oldest_reply: float = math.inf
    """When the oldest replayed reply was first given."""


_open_meters: ContextVar[tuple[Meter, ...]] = ContextVar("meters", default=())
_lock = threading.Lock()


@contextmanager
def metered() -> Iterator[Meter]:
    meter = Meter()
    token = _open_meters.set((*_open_meters.get(), meter))
    try:
        yield meter
    finally:
        _open_meters.reset(token)


def count(spent: Usage, *, replayed_seconds: float | None = None) -> None:
    with _lock:
        for meter in _open_meters.get():
            meter.usage = total_usage(meter.usage, spent)
            if replayed_seconds is None:
                meter.paid = total_usage(meter.paid, spent)
            else:
                meter.replayed_seconds += replayed_seconds


def count_age(made: float) -> None:
    with _lock:
        for meter in _open_meters.get():
            meter.oldest_reply = min(meter.oldest_reply, made)
