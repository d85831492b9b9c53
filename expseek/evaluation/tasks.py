"""Task files: questions, their accepted answers and their images."""

import logging
import mimetypes
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from dataclasses import field as attribute
from itertools import chain
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from expseek.errors import InputError
from expseek.evaluation.task_cells import (
    NAMES,
    Field,
    field_of,
    final_answer,
    plain_name,
    texts_of,
    unpacked,
    written_objects,
)
from expseek.evaluation.task_rows import Row, read_rows

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    id: str
    """Unique in its file: the file's own, else the task's position from 1."""
    question: str
    answers: tuple[str, ...] = ()
    """Alternatives, any of which is right. Empty when the file has questions only."""
    images: tuple[Path, ...] = ()
    """They may not exist."""
    row: dict[str, Any] = attribute(default_factory=dict, compare=False, repr=False)
    """Every column, as it was given."""


TaskSource = str | os.PathLike[str] | Iterable[Mapping[str, Any]]


def read_tasks(source: TaskSource, *, has_metric: bool = False) -> list[Task]:
    """From a file or from dicts. With a metric, any task may lack an answer."""
    name = "the list of tasks"
    try:
        if isinstance(source, str | os.PathLike):
            path = Path(source).expanduser()
            name = str(path)
            return _tasks_of(read_rows(path), name, path.absolute().parent, has_metric)
        return _tasks_of(_given_rows(source), name, Path.cwd(), has_metric)
    except RecursionError:
        raise InputError(f"{name}: its lists or objects are nested too deeply") from None


def _given_rows(source: object) -> list[Row]:
    items: list[Any] = list(source) if isinstance(source, Iterable) else [source]
    if not all(isinstance(item, Mapping) for item in items):
        raise InputError('expected a task file, or a list of dicts such as {"question": ...}')
    return [
        Row(f"task {place}", [(str(name), value) for name, value in item.items()])
        for place, item in enumerate(items, 1)
    ]


def _tasks_of(rows: list[Row], name: str, folder: Path, has_metric: bool) -> list[Task]:
    rows = [row for row in rows if not _is_empty(row)]
    if rows and _is_total(rows[-1]):
        rows.pop()
    if not rows:
        raise InputError(f"{name} holds no tasks: it needs a 'question' and may have an 'answer'")
    tasks: dict[str, Task] = {}
    for position, row in enumerate(rows, 1):
        id = _single(row, "id") or str(position)
        while id in tasks:
            id += f"#{position}"
        answers = _answers_if_plain(row) if has_metric else _answers(row)
        task = Task(id, _question(row), answers, _images(row, folder), dict(row.values))
        tasks[id] = _with_choices(task, row)
    unanswered = [row for row, task in zip(rows, tasks.values(), strict=True) if not task.answers]
    if has_metric or len(unanswered) in (0, len(rows)):
        return list(tasks.values())
    for row in unanswered:
        if not _is_unanswerable(row):
            raise InputError(
                f"{row.place}: no answer, though other tasks have one: add it or remove the task"
            )
    logger.warning("Skipped the questions that %s marks as unanswerable: %d", name, len(unanswered))
    return [task for task in tasks.values() if task.answers]


def _is_unanswerable(row: Row) -> bool:
    """By a flag, or by an answer object that lists no text. A blank answer may be a slip."""
    return any(
        (plain_name(name), plain_name(value)) in (("isimpossible", "true"), ("answerable", "false"))
        or (field_of(name) == "answer" and (isinstance(value, dict) or written_objects(str(value))))
        for name, value in row.values
    )


def _is_empty(row: Row) -> bool:
    """A note in another column is no task, but an object with other keys may be a misspelt one."""
    has_columns = not row.values or any(field_of(name) == "question" for name, _ in row.values)
    return has_columns and not any(_texts(row, field) for field in NAMES)


def _is_total(row: Row) -> bool:
    labelled = any(plain_name(value) in ("total", "totals") for _, value in row.values)
    return labelled and plain_name(_single(row, "question")) in ("", "total", "totals")


def _question(row: Row) -> str:
    if not (question := _single(row, "question")):
        raise InputError(f"{row.place}: the question is missing or empty")
    return question


def _with_choices(task: Task, row: Row) -> Task:
    """They follow the question, and a right one counts by its letter or by its text."""
    listed = _listed(row, "choices")
    if not 1 < len(listed) <= len(ascii_uppercase):
        return task
    choices = dict(zip(ascii_uppercase, listed, strict=False))
    right = [pair for pair in choices.items() if set(pair) & set(task.answers)]
    if not right and any(map(str.isdecimal, task.answers)):
        raise InputError(
            f"{row.place}: the answer is a place among the choices, which may count from 0 or "
            "from 1: give its letter or its text"
        )
    are_shown = all(text in task.question for text in listed)
    lines = [] if are_shown else [f"{letter}. {text}" for letter, text in choices.items()]
    answers = tuple(dict.fromkeys(chain(task.answers, *right)))
    return replace(task, question="\n".join([task.question, *lines]), answers=answers)


def _images(row: Row, folder: Path) -> tuple[Path, ...]:
    names = [name for cell in _listed(row, "images") for name in re.split(r"[;\n]", cell)]
    for name in _texts(row, "attachment"):
        if (mimetypes.guess_type(name)[0] or "").startswith("image/"):
            names.append(name)
    paths = (Path(name.strip().replace("\\", "/")) for name in names if name.strip())
    return tuple(_located(path, folder) for path in paths)


def _located(image: Path, folder: Path) -> Path:
    """From the file's folder, or from above it: `Set/val.json` may name `Set/data/1.png`."""
    above = [each.parent for each in (folder, *folder.parents) if image.parts[:1] == (each.name,)]
    return next(filter(os.path.exists, (base / image for base in (folder, *above))), folder / image)


def _single(row: Row, field: Field) -> str:
    texts = _texts(row, field)
    if len(texts) > 1:
        raise InputError(f"{row.place}: the {field} is a list, where one is expected")
    return texts[0] if texts else ""


def _answers(row: Row) -> tuple[str, ...]:
    answers = [*map(final_answer, _listed(row, "answer"))]
    return tuple(dict.fromkeys(answers + _listed(row, "aliases"))) if answers else ()


def _answers_if_plain(row: Row) -> tuple[str, ...]:
    """A metric reads the row itself, so its answer may have any shape."""
    try:
        return _answers(row)
    except InputError:
        return ()


def _listed(row: Row, field: Field) -> list[str]:
    return unpacked(_texts(row, field), row.place)


def _texts(row: Row, field: Field) -> list[str]:
    for names in NAMES[field]:
        columns = [(name, value) for name, value in row.values if plain_name(name) in names]
        if not columns:
            continue
        filled = [
            (name, texts)
            for name, value in columns
            if (texts := texts_of(value, f"{row.place}, {name!r}"))
        ]
        for name, texts in filled[1:]:
            if texts != filled[0][1]:
                raise InputError(
                    f"{row.place}: {filled[0][0]!r} and {name!r} both give the {field}, "
                    "and differ: rename one"
                )
        return filled[0][1] if filled else []
    return []
