"""Threads that inherit their caller's context and cancellation, for sync and async callers."""

import asyncio
from asyncio import CancelledError
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_cancellation: ContextVar[Future[None] | None] = ContextVar("cancellation", default=None)
_caller: ContextVar[asyncio.Future[Any] | None] = ContextVar("caller", default=None)
# The work mostly waits for servers, and asyncio's own pool would hold runs to a few at a time.
_threads = ThreadPoolExecutor(512, "expseek-node")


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


async def in_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    """Cancelling this stops what `work` gave to `wait_for` or `on_cancel`, then or later."""
    loop = asyncio.get_running_loop()
    waiting = loop.create_future()
    try:
        with cancellable():
            context = copy_context()
            context.run(_caller.set, waiting)
            return await loop.run_in_executor(_threads, lambda: context.run(work, *arguments))
    finally:
        waiting.cancel()


def wait_for(awaitable: Awaitable[Result]) -> Result:
    """On the loop of `in_thread`'s caller, to which clients may be bound; else on a new one."""
    caller = _caller.get()

    async def result() -> Result:
        task = asyncio.ensure_future(awaitable)
        if caller is not None:
            caller.add_done_callback(lambda _: task.cancel())
            if caller.done():
                task.cancel()
        return await task

    if caller is None:  # This thread may have a loop running, as in a notebook.
        return _threads.submit(copy_context().run, asyncio.run, result()).result()
    return asyncio.run_coroutine_threadsafe(result(), caller.get_loop()).result()
