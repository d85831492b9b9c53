"""Runs functions side by side, on threads that inherit the caller's context and cancellation."""

from asyncio import CancelledError
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_cancellation: ContextVar[Future[None] | None] = ContextVar("cancellation", default=None)


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> list[Result]:
    """In the order of `items`. After an error or an interrupt, no further item is started."""
    pool = ThreadPoolExecutor(workers)
    try:
        futures = [pool.submit(copy_context().run, function, item) for item in items]
        for future in as_completed(futures):
            future.result()  # An error does not wait for slower items before it.
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def cancellable() -> Iterator[None]:
    """Around an `await` of a thread, which would not learn otherwise that its task is cancelled."""
    cancellation = Future[None]()
    token = _cancellation.set(cancellation)
    try:
        yield
    except CancelledError:
        cancellation.cancel()
        raise
    finally:
        _cancellation.reset(token)


def on_cancel(stop: Callable[[], object]) -> None:
    """Call `stop` when the task that awaits this thread is cancelled, or at once if it has been."""
    if cancellation := _cancellation.get():
        cancellation.add_done_callback(lambda _: stop())


def raise_if_cancelled() -> None:
    if (cancellation := _cancellation.get()) and cancellation.cancelled():
        raise CancelledError
