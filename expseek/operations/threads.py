"""Lets one synchronous implementation serve async callers, and await on their event loop."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from expseek.parallel import cancellable

Result = TypeVar("Result")

# The work mostly waits for servers, and asyncio's own pool would hold runs to a few at a time.
_threads = ThreadPoolExecutor(512, "expseek-node")
_caller: ContextVar[asyncio.Future[Any] | None] = ContextVar("caller", default=None)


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

    if caller is None:
        return asyncio.run(result())
    return asyncio.run_coroutine_threadsafe(result(), caller.get_loop()).result()
