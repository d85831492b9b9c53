"""Makes folders and files that only their owner can read."""

import os
from pathlib import Path
from typing import BinaryIO, Literal

FILE_MODE = 0o600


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
