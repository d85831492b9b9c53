"""Folders, files and locks that only their owner can use."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

from filelock import FileLock

FILE_MODE = 0o600

_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def make_folder(folder: Path) -> None:
    """With its missing parents, which `mkdir` alone would leave open to all."""
    if not folder.parent.exists():
        make_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)


def open_file(path: Path, mode: Literal["wb", "a+b"]) -> BinaryIO:
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, FILE_MODE))


def make_file(path: Path) -> None:
    """Empty, unless it is there. SQLite gives its other files the database's permissions."""
    make_folder(path.parent)
    if not path.exists():
        path.touch(FILE_MODE)


def close_to_others(path: Path) -> None:
    """What is not ours to change, as on a read-only disk, stays as it is."""
    with suppress(OSError):
        if (mode := path.stat().st_mode) & _OTHERS:
            path.chmod(stat.S_IMODE(mode) & ~_OTHERS)


def close_all_to_others(folder: Path) -> None:
    """The folder itself comes last, so that its mode says whether this was finished."""
    for parent, _, names in os.walk(folder, topdown=False):
        for file in (Path(parent, name) for name in names):
            if not file.is_symlink():
                close_to_others(file)
        close_to_others(Path(parent))


def close_if_open(folder: Path) -> None:
    with suppress(OSError):
        if folder.stat().st_mode & _OTHERS:
            close_all_to_others(folder)


def private_lock(path: Path, timeout: float = -1) -> FileLock:
    return FileLock(path, timeout=timeout, mode=FILE_MODE, thread_local=False)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Ends with the block. If the process is killed, `clear_abandoned` can tell by its lock."""
    make_folder(parent)
    clear_abandoned(parent)
    folder = parent / secrets.token_hex(8)
    try:
        with private_lock(folder.with_suffix(".lock")):
            make_folder(folder)
            yield folder
    finally:
        clear_abandoned(parent)


def clear_abandoned(parent: Path) -> None:
    for folder in parent.glob("*/"):
        lock = folder.with_suffix(".lock")
        with suppress(OSError):  # It is in use, or is left for the next try.
            with private_lock(lock, timeout=0):
                shutil.rmtree(folder)
            lock.unlink()
