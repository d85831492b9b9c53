"""Parses in a helper process, so that a file which eats time or memory ends that process alone.

Pools built on `multiprocessing` either fork a threaded process or run the user's script again.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from expseek.errors import InputError

Result = TypeVar("Result")

MAX_MEMORY_MB = 1500
_MOST_HELPERS = 4


def bounded(seconds: float, function: Callable[..., Result], *arguments: object) -> Result:
    """The function's result, or its error. `seconds` are of CPU time."""
    slots, idle = _helpers_of(os.getpid())
    with slots:
        helper = _helper(idle)
        assert helper.stdin and helper.stdout
        try:
            pickle.dump((seconds, function, arguments), helper.stdin)
            helper.stdin.flush()
            result: Result | Exception = pickle.load(helper.stdout)
        except BaseException as error:
            _end(helper)
            if not isinstance(error, OSError | EOFError | pickle.UnpicklingError):
                raise
            raise InputError(
                f"refused: reading it takes more than {seconds:g} s or {MAX_MEMORY_MB:,} MB"
            ) from None
        idle.append(helper)
    if isinstance(result, Exception):
        raise result
    return result


@cache
def _helpers_of(process: int) -> tuple[threading.Semaphore, list[subprocess.Popen[bytes]]]:
    """Turns at reading, and the idle helpers. A forked process must not use its parent's."""
    idle: list[subprocess.Popen[bytes]] = []
    atexit.register(_end_all, idle)
    return threading.Semaphore(_MOST_HELPERS), idle


def _helper(idle: list[subprocess.Popen[bytes]]) -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        while (helper := idle.pop()).poll() is not None:
            _end(helper)
        return helper
    return subprocess.Popen(
        [sys.executable, "-Pc", f"from {__name__} import _serve; _serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        start_new_session=True,
    )


def _end(helper: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), helper:
        helper.kill()


def _end_all(idle: list[subprocess.Popen[bytes]]) -> None:
    while idle:
        _end(idle.pop())


def _serve() -> None:
    """Ends when its parent does, since that closes its input."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while True:
        pickle.dump(_answer(*pickle.load(sys.stdin.buffer)), replies)
        replies.flush()


def _answer(seconds: float, function: Callable[..., Any], arguments: tuple[object, ...]) -> Any:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # The limit is lower already.
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_MB * 10**6,) * 2)
        signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return function(*arguments)
    except MemoryError:
        raise
    except Exception as error:  # noqa: BLE001  The parent raises it.
        return error
