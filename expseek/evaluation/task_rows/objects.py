"""Rows from JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from expseek.errors import InputError
from expseek.evaluation.task_columns import field_of
from expseek.evaluation.task_rows.table import Row

_BETWEEN_OBJECTS = re.compile(r"(?:[\s,\[\]\ufeff]++|(?:#|//).*+)*+")


def json_rows(path: Path, text: str) -> Iterator[Row]:
    """An array and JSON Lines are both read as a series of objects, each with its line."""
    decoder = json.JSONDecoder(strict=False)
    line, start, end = 1, 0, 0
    while (gap := _BETWEEN_OBJECTS.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {line}: not valid JSON ({error})") from None
        yield from _objects(f"{path}, line {line}", value)
    if text.lstrip().startswith("[") and not text.rstrip().endswith("]"):
        raise InputError(f"{path}, line {line}: the list is cut off after this task")


def _objects(place: str, value: Any) -> Iterator[Row]:
    """The object itself, or the tasks that it wraps, as in {"data": [...]}."""
    if not isinstance(value, dict):
        raise InputError(f'{place}: expected an object such as {{"question": ..., "answer": ...}}')
    wrapped = {
        key: items
        for key, items in value.items()
        if isinstance(items, list) and any(map(_is_task, items))
    }
    if not wrapped or _is_task(value):
        yield Row(place, list(value.items()))
        return
    if len(wrapped) > 1:
        raise InputError(f"{place}: {' and '.join(map(repr, wrapped))} each hold tasks: keep one")
    [(key, items)] = wrapped.items()
    for number, item in enumerate(items, 1):
        yield from _objects(f"{place}, item {number} of {key!r}", item)


def _is_task(value: Any) -> bool:
    return isinstance(value, dict) and any(
        field_of(key) == "question" and isinstance(item, str) for key, item in value.items()
    )
