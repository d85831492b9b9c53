"""The one folder that sandboxed code may write, handled from outside without trusting it."""

import os
import shutil
import stat
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from expseek.images import EXTENSIONS

MAX_FILE_MB = 100
_PREFIX = "expseek-python-"
_SHOWN = ".shown-"
_ABANDONED_SECONDS = 60
# Its input closes when this process dies. The code may write for a moment longer.
_JANITOR = """
import os, sys
sys.stdin.buffer.read()
import shutil, time
for attempt in range(50):
    if os.path.exists(sys.argv[1]):
        shutil.rmtree(sys.argv[1], ignore_errors=True)
        time.sleep(0.1)
"""


class Folder:
    def __init__(self) -> None:
        _remove_abandoned()
        self._temporary = TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
        self.path = Path(self._temporary.name)
        self._lock = _lock(self.path)
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _JANITOR, self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
            start_new_session=True,
        )
        self._seen: dict[str, tuple[int, int]] = {}
        self._given: dict[str, int] = {}

    def give(self, source: Path, stem: str) -> str:
        """Copy a file in, and return its name. A link would let the code change the source."""
        target = self.path / f"{stem}{source.suffix}"
        target.unlink(missing_ok=True)
        with source.open("rb") as original, target.open("xb") as copy:
            os.fchmod(copy.fileno(), 0o600)
            shutil.copyfileobj(original, copy)
        found = target.lstat()
        self._seen[target.name], self._given[target.name] = _version(found), found.st_size
        return target.name

    def usage(self) -> tuple[int, int]:
        """The files and bytes that the code has added."""
        sizes = [found.st_size for found in self._listing().values()]
        return len(sizes) - len(self._given), sum(sizes) - sum(self._given.values())

    def take_images(self, most: int) -> dict[str, bytes]:
        """The distinct image files written since the last look: those shown, then those saved."""
        listing = self._listing()
        new = [
            name
            for name, found in listing.items()
            if name.rpartition(".")[2].lower() in EXTENSIONS
            and _version(found) != self._seen.get(name)
        ]
        self._seen = {name: _version(found) for name, found in listing.items()}
        new.sort(key=lambda name: (not is_shown(name), listing[name].st_mtime_ns, name))
        images: dict[str, bytes] = {}
        for name in new:
            if len(images) < most and (data := self._read(name)) not in images.values():
                images[name] = data
        for name in filter(is_shown, listing):
            (self.path / name).unlink(missing_ok=True)
        return images

    def remove(self) -> None:
        self._temporary.cleanup()
        os.close(self._lock)
        with self._janitor:
            self._janitor.kill()

    def _listing(self) -> dict[str, os.stat_result]:
        listing = {}
        for path in self.path.iterdir():
            with suppress(FileNotFoundError):
                listing[path.name] = path.lstat()
        return listing

    def _read(self, name: str) -> bytes:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with suppress(OSError), os.fdopen(os.open(self.path / name, flags), "rb") as file:
            found = os.fstat(file.fileno())
            if stat.S_ISREG(found.st_mode):
                return file.read(min(found.st_size, MAX_FILE_MB * 10**6))
        return b""


def is_shown(name: str) -> bool:
    """Whether the file holds what the code displayed, rather than something that it saved."""
    return name.startswith(_SHOWN)


def _version(found: os.stat_result) -> tuple[int, int]:
    return found.st_mtime_ns, found.st_size


def _lock(folder: Path) -> int:
    """A descriptor that marks the folder as in use until it is closed or this process dies."""
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _remove_abandoned() -> None:
    """A power cut ends the janitors too, and leaves folders with the user's images in them."""
    for folder in Path(gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            found = folder.lstat()
            if found.st_uid == os.getuid() and time.time() - found.st_mtime > _ABANDONED_SECONDS:
                os.close(_lock(folder))
                shutil.rmtree(folder)
