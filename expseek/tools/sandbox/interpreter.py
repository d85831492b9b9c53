"""One sandboxed Python process: started, watched while it runs and paused between calls."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from expseek.errors import ServiceError
from expseek.tools.sandbox.workspace import MAX_FILE_MB, Folder

MAX_IMAGES = 4
MAX_THREADS = 32
MAX_FILES = 500
MAX_WRITTEN_MB = 500
MAX_PRINTED_MB = 10
_MAX_REPLY_BYTES = 2_000_000
_MAX_TEXT_CHARS = 100_000
_START_SECONDS = 30
_WATCH_SECONDS = 0.02
_PIPE_BYTES = 2**20
_PROBE_MEMORY_MB = 512

# The first folder is on the path only for the import, so the sandbox does not make it readable.
_BOOT = """
import json, sys
here, libraries, limits = json.loads(sys.argv.pop())
sys.path += [*libraries, here]
from confined.worker import serve
sys.path.pop()
serve(*limits)
"""


class _Reply(BaseModel):
    value: str = ""
    error: str = ""
    omitted: int = Field(default=0, ge=0, le=sys.maxsize)


class _StoppedError(Exception):
    """The process has ended, or must."""


@dataclass
class Outcome:
    """`stopped` says why the interpreter was lost, if it was. `images` are by file name."""

    printed: str
    value: str = ""
    error: str = ""
    omitted: int = 0
    """How many characters are left out of the middle of `value`."""
    stopped: str = ""
    images: dict[str, bytes] = field(default_factory=dict)


class Interpreter:
    def __init__(self, memory_mb: int) -> None:
        """Raises ServiceError unless the process reports that it is confined."""
        self._given: dict[str, Path] = {}
        self._printed = bytearray()
        try:
            with ExitStack() as undo:
                self._folder = Folder()
                undo.callback(self._folder.remove)
                self._process = _launch(self._folder.path, memory_mb)
                undo.pop_all()
        except OSError as error:
            raise ServiceError(f"the sandbox cannot start ({error})") from None
        process = self._process
        assert process.stdin and process.stdout and process.stderr
        self._pipes = (process.stdin, process.stdout, process.stderr)
        self._requests, self._replies, self._output = (pipe.fileno() for pipe in self._pipes)
        for pipe in self._pipes:
            os.set_blocking(pipe.fileno(), False)
        try:
            self._exchange(b"", _START_SECONDS)
        except _StoppedError as stop:
            lines = self._take_printed().splitlines()
            self.close()
            cause = next((line for line in reversed(lines) if "Error" in line), stop)
            raise ServiceError(f"the sandbox cannot start ({cause})") from None
        except BaseException:
            self.close()
            raise

    def run(self, code: str, images: dict[str, Path], seconds: float, limit: int) -> Outcome:
        """`images` are by variable name. Close the interpreter if the outcome is `stopped`."""
        try:
            new = {name: path for name, path in images.items() if self._given.get(name) != path}
            request = {
                "code": code,
                "files": [self._folder.give(path, name) for name, path in new.items()],
                "most_images": MAX_IMAGES,
                "limit": min(limit, _MAX_TEXT_CHARS),
            }
            self._given |= new
            reply = self._exchange(f"{json.dumps(request)}\n".encode(), seconds)
            made = self._folder.take_images(MAX_IMAGES + 1)
        except _StoppedError as stop:
            return Outcome(self._take_printed(), stopped=str(stop))
        except OSError as error:
            return Outcome(self._take_printed(), stopped=f"the sandbox failed ({error.strerror})")
        return Outcome(self._take_printed(), reply.value, reply.error, reply.omitted, images=made)

    def kill(self) -> None:
        """Safe to call while another thread is in `run`."""
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        for pipe in self._pipes:
            pipe.close()
        self._folder.remove()

    def _exchange(self, request: bytes, seconds: float) -> _Reply:
        deadline, reply = time.monotonic() + seconds, b""
        events = select.poll()
        events.register(self._replies, select.POLLIN)
        events.register(self._output, select.POLLIN)
        self._process.send_signal(signal.SIGCONT)
        while not reply.endswith(b"\n") and len(reply) <= _MAX_REPLY_BYTES:
            with suppress(BlockingIOError, BrokenPipeError):
                request = request[os.write(self._requests, request) :]
            events.poll(_WATCH_SECONDS * 1000)
            self._printed += _available(self._output)
            reply += _available(self._replies)
            self._check_limits()
            if time.monotonic() > deadline:
                raise _StoppedError(f"it ran for more than {seconds:g} s")
        self._pause()
        self._printed += _available(self._output)
        self._check_limits()
        try:
            return _Reply.model_validate_json(reply)
        except ValidationError:
            raise _StoppedError("it broke the interpreter") from None

    def _pause(self) -> None:
        """So that threads do nothing unwatched, and the folder holds still while it is read."""
        self._process.send_signal(signal.SIGSTOP)
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def _check_limits(self) -> None:
        if (code := self._process.poll()) is not None:
            self._printed += _available(self._output)
            cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise _StoppedError(f"the interpreter ended ({cause})")
        files, stored = self._folder.usage()
        written = max(stored, self._counter("io", "wchar|write_bytes"))
        for amount, most, message in (
            (len(self._printed) / 10**6, MAX_PRINTED_MB, "printed more than {} MB"),
            (self._counter("status", "Threads"), MAX_THREADS, "started more than {} threads"),
            (files, MAX_FILES, "made more than {} files"),
            (written / 10**6, MAX_WRITTEN_MB, "wrote more than {} MB"),
        ):
            if amount > most:
                raise _StoppedError(f"it {message.format(most)}")

    def _counter(self, file: str, names: str) -> int:
        """The highest of these counts by the kernel, or 0 if it does not keep them."""
        try:
            text = Path(f"/proc/{self._process.pid}/{file}").read_text()
        except OSError:
            return 0
        return max(map(int, re.findall(rf"^(?:{names}):\s+(\d+)", text, re.M)), default=0)

    def _take_printed(self) -> str:
        printed, self._printed = self._printed, bytearray()
        return printed.decode(errors="replace")


def _available(pipe: int) -> bytes:
    try:
        return os.read(pipe, _PIPE_BYTES)
    except BlockingIOError:
        return b""


@cache
def sandbox_problem() -> str | None:
    """Why no sandbox can start, found by starting one."""
    if sys.platform != "linux":
        return "the sandbox needs Linux"
    try:
        Interpreter(_PROBE_MEMORY_MB).close()
    except ServiceError as error:
        return str(error)
    return None


def sandbox_available() -> bool:
    return sandbox_problem() is None


def _launch(folder: Path, memory_mb: int) -> "subprocess.Popen[bytes]":
    # Other entries of the path, such as an editable install, can hold keys and private files.
    libraries = [
        entry for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")
    ]
    limits = [os.getpid(), memory_mb * 2**20, MAX_FILE_MB * 10**6]
    arguments = json.dumps([str(Path(__file__).parent), libraries, limits])
    environment = {
        **dict.fromkeys(("HOME", "TMPDIR", "MPLCONFIGDIR"), str(folder)),
        **dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MALLOC_ARENA_MAX"), "1"),
        "MPLBACKEND": "module://confined.plots",
    }

    def start() -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [sys.executable, "-I", "-S", "-B", "-u", "-X", "utf8", "-c", _BOOT, arguments],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=folder,
            env=environment,
            start_new_session=True,
            umask=0o077,
        )

    return _lasting_thread(os.getpid()).submit(start).result()


@cache
def _lasting_thread(process: int) -> ThreadPoolExecutor:
    """Linux kills a child when the thread that started it ends, and tools run on passing ones."""
    return ThreadPoolExecutor(1, "expseek-sandbox")
