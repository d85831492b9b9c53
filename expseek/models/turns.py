"""Lets replies that arrive together go on one after another.

Threads that share the interpreter evenly all finish last, so their next requests would leave
together again, and the server would idle through every round. In turns, each leaves when ready.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_TURN_SECONDS = 0.01  # About the work of a step. Any longer, and it is waiting for a tool.

_queue = threading.Lock()
_turn_is_free = threading.Event()


@contextmanager
def out_of_turn() -> Iterator[None]:
    """Around a call to a server: ends the current turn, and takes the next after the reply."""
    _turn_is_free.set()
    yield
    with _queue:
        _turn_is_free.wait(_LONGEST_TURN_SECONDS)
        _turn_is_free.clear()
