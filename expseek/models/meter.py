"""Counts the model calls and tokens spent inside a `with` block."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from expseek.records import Usage, total_usage

_open_meters: ContextVar[tuple[Usage, ...]] = ContextVar("meters", default=())
_lock = threading.Lock()


@contextmanager
def metered() -> Iterator[Usage]:
    usage = total_usage()
    token = _open_meters.set((*_open_meters.get(), usage))
    try:
        yield usage
    finally:
        _open_meters.reset(token)


def count(spent: Usage) -> None:
    with _lock:
        for usage in _open_meters.get():
            usage.update(total_usage(usage, spent))
