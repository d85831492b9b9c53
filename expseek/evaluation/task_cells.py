"""Reads a cell of a task file: the field that its column names, and the texts that it holds."""

import ast
import json
import math
import re
import unicodedata
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal

from expseek.errors import InputError
from expseek.text import clip, storable

Field = Literal["question", "answer", "aliases", "choices", "id", "images", "attachment"]

# A group counts only when no earlier one is there: beside `answer`, `solution` is the working.
NAMES: dict[Field, tuple[tuple[str, ...], ...]] = {
    "question": (("question", "questions", "problem", "问题"), ("prompt", "query")),
    "answer": (
        ("answer", "answers", "finalanswer", "goldanswer", "goldenanswers", "groundtruth", "答案"),
        ("trueanswer", "answertext", "answerstext", "answervalue"),
        ("solution", "expectedanswer", "correctanswer", "gold"),
        ("goldanswers", "goldenanswer", "referenceanswer", "expectedoutput", "target"),
        ("groundtruths", "correctanswers", "possibleanswers", "acceptedanswers"),
    ),
    "aliases": (("answeraliases",), ("aliases",), ("alternativeanswers",)),
    "choices": (("choices", "options"),),
    "id": (("id",), ("taskid",), ("questionid",), ("docid",)),
    "images": (("images", "image", "imagepath", "imagepaths"),),
    "attachment": (("filename",),),
}
# What counts of a cell that is an object, such as {"text": ..., "answer_start": ...}.
_OBJECT_KEYS = ("text", "value", "answer", "aliases", "path")
_NAME_CHARS = 200
_FIELDS = {name: field for field, groups in NAMES.items() for group in groups for name in group}

_MAX_LIST_CHARS = 100_000

_LIST = re.compile(r"""\[\s*+(["'“].*|(?:(?:0|[1-9]\d*)(?:\.\d+)?)?\s*)\]""", re.S)
_OBJECT = re.compile(r"""(?:\[\s*+)?\{\s*+["'].*[}\]]""", re.S)
_QUOTED = r"""("(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?)"""
_QUOTED_ITEM = re.compile(rf"{_QUOTED}\s*[,;]?")
_NUMPY_WRAPPING = re.compile(rf"{_QUOTED}|\barray(?=\()|,\s*+dtype=[^)]*+")
_FINAL_LINE = re.compile(r"(?<!\S)####[ \t]*+([^\n#]++)\Z")
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\})*+)\}")


def plain_name(name: object) -> str:
    """`Final answer`, `final_answer` and `FinalAnswer` are one name."""
    return _plain(str(name)[:_NAME_CHARS])


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)).casefold()


def field_of(name: object) -> Field | None:
    return _FIELDS.get(plain_name(name))


def texts_of(value: Any, place: str) -> list[str]:
    if isinstance(value, dict):
        return texts_of(_parts(value, place), place)
    if isinstance(value, list):
        return [text for item in value for text in texts_of(item, place)]
    text = unicodedata.normalize("NFC", storable(_written(value, place)))
    text = text.replace("\xa0", " ").strip()
    return [text] if text else []


def unpacked(texts: list[str], place: str) -> list[str]:
    """A table holds a list or an object as text."""
    if len(texts) == 1 and _LIST.fullmatch(texts[0]):
        return texts_of(_read_list(texts[0], place), place)
    if len(texts) == 1 and (objects := written_objects(texts[0])):
        return texts_of(objects, place)
    return texts


def written_objects(text: str) -> list[dict[str, Any]]:
    """Answer objects as JSON, Python or pandas writes them. Any other text is itself an answer."""
    if len(text) > _MAX_LIST_CHARS or not _OBJECT.fullmatch(text):
        return []
    try:
        value = _literal(text, _NUMPY_WRAPPING.sub(r"\1", text))
    except ValueError:
        return []
    items = value if isinstance(value, list) else [value]
    return items if all(isinstance(item, dict) and _known(item) for item in items) else []


def final_answer(text: str) -> str:
    """A worked solution marks its result: after a closing `####`, or in its one `\\boxed{}`."""
    marked = set(_FINAL_LINE.findall(text) or _BOXED.findall(text))
    return (len(marked) == 1 and marked.pop().strip()) or text


def _known(value: dict[str, Any]) -> list[Any]:
    by_name = {plain_name(key): item for key, item in value.items()}
    return [by_name[key] for key in _OBJECT_KEYS if key in by_name]


def _parts(value: dict[str, Any], place: str) -> list[Any]:
    if value.get("bytes"):
        raise InputError(f"{place}: the image is embedded: save it as a file, and give its path")
    if not (parts := _known(value)):
        raise InputError(f"{place}: expected text or a list, not {clip(str(value), 60)}")
    return parts


def _read_list(text: str, place: str) -> Any:
    """As in ["a", "b"], ['a', 'b'], or ['a' 'b'] from pandas."""
    if len(text) > _MAX_LIST_CHARS:
        raise InputError(f"{place}: a list is longer than {_MAX_LIST_CHARS:,} characters")
    if text[1:].lstrip().startswith("“"):
        text = re.sub("[“”]", '"', text)
    try:
        return _literal(text, _QUOTED_ITEM.sub(r"\1,", text))
    except ValueError:
        raise InputError(
            f'{place}: cannot read the list {clip(text, 60)}: write it as ["one", "another"]'
        ) from None


def _literal(as_json: str, as_python: str) -> Any:
    with suppress(ValueError):
        return json.loads(as_json)
    try:
        return ast.literal_eval(as_python)
    except (SyntaxError, TypeError, MemoryError) as error:
        raise ValueError(error) from None


def _written(value: Any, place: str) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise InputError(f"{place}: expected text or a file's path, not binary data") from None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{Decimal(f'{value:.15g}'):f}"
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, datetime | time) and not value.second:
        return str(value).removesuffix(":00")
    return str(value)
