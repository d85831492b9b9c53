"""Task files: questions, their accepted answers and their images."""

import ast
import json
import math
import mimetypes
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

from expseek.errors import InputError
from expseek.evaluation.task_columns import NAMES, Field, field_of, plain_name
from expseek.evaluation.task_rows import Row, read_rows
from expseek.text import clip, storable

MAX_LIST_CHARS = 100_000

_LIST = re.compile(r"""\[\s*+(["'“].*|(?:(?:0|[1-9]\d*)(?:\.\d+)?)?\s*)\]""", re.S)
_QUOTED_ITEM = re.compile(r"""("(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?)\s*[,;]?""")


@dataclass(frozen=True)
class Task:
    id: str
    """Unique in its file: the file's own, else the task's position from 1."""
    question: str
    answers: tuple[str, ...] = ()
    """Alternatives, any of which is right. Empty when the file has questions only."""
    images: tuple[Path, ...] = ()
    """They may not exist."""


def read_tasks(path: Path | str) -> list[Task]:
    try:
        return _read_tasks(Path(path).expanduser())
    except RecursionError:
        raise InputError(f"{path}: its lists or objects are nested too deeply") from None


def _read_tasks(path: Path) -> list[Task]:
    rows = [row for row in read_rows(path) if not _is_empty(row)]
    if rows and _is_total(rows[-1]):
        rows.pop()
    if not rows:
        raise InputError(f"{path} holds no tasks: it needs a 'question' and may have an 'answer'")
    folder = path.absolute().parent
    tasks: dict[str, Task] = {}
    for position, row in enumerate(rows, 1):
        id = _single(row, "id") or str(position)
        while id in tasks:
            id += f"#{position}"
        tasks[id] = Task(id, _question(row), _answers(row), _images(row, folder))
    unanswered = [row for row, task in zip(rows, tasks.values(), strict=True) if not task.answers]
    if 0 < len(unanswered) < len(rows):
        raise InputError(
            f"{unanswered[0].place}: no answer, though other tasks have one: add it or "
            "remove the task"
        )
    return list(tasks.values())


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


def _images(row: Row, folder: Path) -> tuple[Path, ...]:
    names = [name for cell in _listed(row, "images") for name in re.split(r"[;\n]", cell)]
    for name in _texts(row, "attachment"):
        if (mimetypes.guess_type(name)[0] or "").startswith("image/"):
            names.append(name)
    return tuple(folder / name.strip().replace("\\", "/") for name in names if name.strip())


def _single(row: Row, field: Field) -> str:
    texts = _texts(row, field)
    if len(texts) > 1:
        raise InputError(f"{row.place}: the {field} is a list, where one is expected")
    return texts[0] if texts else ""


def _answers(row: Row) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_listed(row, "answer")))


def _listed(row: Row, field: Field) -> list[str]:
    texts = _texts(row, field)
    if len(texts) == 1 and _LIST.fullmatch(texts[0]):
        return _flattened(_read_list(texts[0], row.place), row.place)
    return texts


def _read_list(text: str, place: str) -> Any:
    """A table holds a list as text: ["a", "b"], ['a', 'b'], or ['a' 'b'] from pandas."""
    if len(text) > MAX_LIST_CHARS:
        raise InputError(f"{place}: a list is longer than {MAX_LIST_CHARS:,} characters")
    if text[1:].lstrip().startswith("“"):
        text = re.sub("[“”]", '"', text)
    with suppress(ValueError):
        return json.loads(text)
    try:
        return ast.literal_eval(_QUOTED_ITEM.sub(r"\1,", text))
    except (ValueError, SyntaxError, TypeError, MemoryError):
        raise InputError(
            f'{place}: cannot read the list {clip(text, 60)}: write it as ["one", "another"]'
        ) from None


def _texts(row: Row, field: Field) -> list[str]:
    for names in NAMES[field]:
        columns = [(name, value) for name, value in row.values if plain_name(name) in names]
        if not columns:
            continue
        filled = [
            (name, texts)
            for name, value in columns
            if (texts := _flattened(value, f"{row.place}, {name!r}"))
        ]
        for name, texts in filled[1:]:
            if texts != filled[0][1]:
                raise InputError(
                    f"{row.place}: {filled[0][0]!r} and {name!r} both give the {field}, "
                    "and differ: rename one"
                )
        return filled[0][1] if filled else []
    return []


def _flattened(value: Any, place: str) -> list[str]:
    if isinstance(value, dict):
        if "text" not in value:  # SQuAD's answers are {"text": ..., "answer_start": ...}.
            raise InputError(f"{place}: expected text or a list, not {clip(str(value), 60)}")
        return _flattened(value["text"], place)
    if isinstance(value, list):
        return [text for item in value for text in _flattened(item, place)]
    text = unicodedata.normalize("NFC", storable(_written(value))).replace("\xa0", " ").strip()
    return [text] if text else []


def _written(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{Decimal(f'{value:.15g}'):f}"
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, datetime | time) and not value.second:
        return str(value).removesuffix(":00")
    return str(value)
