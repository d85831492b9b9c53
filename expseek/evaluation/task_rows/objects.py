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
    """The object itself, or the tasks that it wraps at any depth, as in {"data": [...]}."""
    if not isinstance(value, dict):
        raise InputError(f'{place}: expected an object such as {{"question": ..., "answer": ...}}')
    wrapped = {} if _is_task(value) else {k: v for k, v in value.items() if _holds_tasks(v)}
    if not wrapped:
        yield Row(place, list(value.items()))
        return
    if len(wrapped) > 1:
        raise InputError(f"{place}: {' and '.join(map(repr, wrapped))} each hold tasks: keep one")
    [(key, items)] = wrapped.items()
    if isinstance(items, dict):
        yield from _objects(f"{place}, {key!r}", items)
        return
    for number, item in enumerate(items, 1):
        if not _is_empty_group(item):
            yield from _objects(f"{place}, item {number} of {key!r}", item)


def _holds_tasks(value: Any) -> bool:
    if isinstance(value, list):
        return any(_is_task(item) or _holds_tasks(item) for item in value)
    return isinstance(value, dict) and any(map(_holds_tasks, value.values()))


def _is_empty_group(value: Any) -> bool:
    """Such as a paragraph about which nothing is asked."""
    if not isinstance(value, dict) or {"question", "answer"} & set(map(field_of, value)):
        return False
    lists = [items for items in value.values() if isinstance(items, list)]
    return bool(lists) and all(_is_empty_group(item) for items in lists for item in items)


def _is_task(value: Any) -> bool:
    return isinstance(value, dict) and any(
        field_of(key) == "question" and isinstance(item, str) for key, item in value.items()
    )
