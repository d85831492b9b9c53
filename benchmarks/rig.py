"""What every row works with: the scripted server, an empty folder, and clocks."""

import io
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any, TypeVar
from urllib.request import ProxyHandler, build_opener

from expseek import Settings
from expseek.cli import main
from tests.support.runs import QUESTION, REPOSITORY

Size = TypeVar("Size")

# The gate measures every step, and never fires.
_UNGUIDED = "process=9:9 answer=9:9"
_ships = count()  # No two results are alike, so no cache can carry work from one to the next.


def search(query: str) -> str:
    """Search the archive."""
    log = "".join(f"Ship {ship:06} passed the point before dawn. " for ship in islice(_ships, 46))
    return f"Skarrow Point lighthouse was first lit in 1874. {log}Found for: {query}"


@dataclass
class Rig:
    url: str
    folder: Path
    data: Path
    quick: bool

    def size(self, full: Size, quick: Size) -> Size:
        return quick if self.quick else full

    def point_at(self, **behaviour: float) -> str:
        """Sets this process's environment for an agent that behaves so. See server.py."""
        url = self.url + "".join(f"/{name}={value}" for name, value in behaviour.items())
        os.environ |= {
            "EXPSEEK_BASE_URL": url,
            "EXPSEEK_MODEL": "agent",
            "EXPSEEK_GUIDE_MODEL": "guide",
            "EXPSEEK_EMBEDDING_MODEL": "random",
            "EXPSEEK_DOCS": str(REPOSITORY / "examples" / "docs"),
            "EXPSEEK_HOME": str(self.folder / "home"),
            "EXPSEEK_BAND": _UNGUIDED,
        }
        return url

    def settings(self, **behaviour: float) -> Settings:
        self.point_at(**behaviour)
        return Settings()

    def kept(self) -> list[dict[str, Any]]:
        """The chat requests since the last call."""
        return json.load(build_opener(ProxyHandler({})).open(f"{self.url}/kept"))

    def tasks(self, size: int) -> Path:
        path = self.folder / f"{size}-tasks.jsonl"
        rows = ({"question": f"{QUESTION} ({n})", "answer": "1874"} for n in range(size))
        path.write_text("\n".join(map(json.dumps, rows)), "utf-8")
        return path

    def command(self, *arguments: object) -> float:
        """CPU seconds of an expseek command, in a new process unless the run is a quick one."""
        if self.quick:
            return cpu_seconds(run_here, *arguments)
        return cpu_seconds(python, "-m", "expseek", *arguments)


@contextmanager
def scripted_server() -> Iterator[str]:
    line = [sys.executable, "-m", "benchmarks.server"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(line, cwd=REPOSITORY, text=True, **pipes) as server:
        yield server.stdout.readline().strip()


def python(*arguments: object) -> None:
    line = [sys.executable, *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise RuntimeError(f"{line} failed: {done.stderr or done.stdout}")


def run_here(*arguments: object) -> str:
    """Runs an expseek command as this process's own, and returns what it printed."""
    out, errors = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    sys.argv[1:] = map(str, arguments)
    with redirect_stdout(out), redirect_stderr(errors):
        code = main()
    printed = out.buffer.getvalue().decode()
    if code:
        raise RuntimeError(f"{arguments} failed: {errors.getvalue() or printed}")
    return printed


def cpu_clock() -> float:
    """CPU time of this process and its ended children, which other work hardly moves."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def cpu_seconds(work: Callable[..., object], *arguments: object) -> float:
    start = cpu_clock()
    work(*arguments)
    return cpu_clock() - start


def wall_seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def require(holds: object, otherwise: str) -> None:
    """A run that did less work than intended must not pass for a fast one."""
    if not holds:
        raise RuntimeError(otherwise)
