"""How large a task file may be."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TypeVar

from expseek.errors import InputError

Item = TypeVar("Item")

MAX_MEGABYTES = 100
MAX_ROWS = 250_000
MAX_VALUES = 10_000_000
MAX_BYTES = MAX_MEGABYTES * 1_000_000


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds more than {MAX_MEGABYTES} MB: split it")


def check_values(place: object, count: int, things: str) -> None:
    _check_count(place, count, MAX_VALUES, things)


def check_rows(place: object, count: int) -> None:
    _check_count(place, count, MAX_ROWS, "rows")


def limited(place: object, rows: Iterator[Item]) -> list[Item]:
    kept = list(islice(rows, MAX_ROWS + 1))
    check_rows(place, len(kept))
    return kept


def _check_count(place: object, count: int, most: int, things: str) -> None:
    if count > most:
        raise InputError(f"{place} holds more than {most:,} {things}: split it")
