"""Runs functions side by side, on threads that inherit the caller's context."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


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
