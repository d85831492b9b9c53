"""Imports banks in the format that the ExpSeek authors publish (EXP-KB.json)."""

import json
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from expseek.errors import InputError
from expseek.knowledge.base import KnowledgeBase
from expseek.knowledge.records import Text, Triplet
from expseek.settings import StepKind
from expseek.text import clip, storable

MOST_MEGABYTES = 50
_BANKS: dict[str, StepKind] = {"process_exp": "process", "final_exp": "answer"}
_TOPIC_LIST = "label_pool"


class ImportSummary(NamedTuple):
    revision: int
    added: int
    unchanged: int


class _Lesson(BaseModel):
    behavior: Text = Field(validation_alias=AliasChoices("behavior", "behaviour"))
    mistake: Text
    guidance: Text


def import_file(knowledge: KnowledgeBase, path: str | PathLike[str]) -> ImportSummary:
    """Adds the file's new triplets as one revision. Those edited since an import stay edited."""
    file = Path(path).expanduser()
    try:
        triplets = list(_triplets(_read_json(file)))
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    present = knowledge.snapshot().get_many({triplet.id for triplet in triplets})
    new = {triplet.id: triplet for triplet in triplets if triplet.id not in present}
    revision = knowledge.commit(f"Import {file.name}", new.values())
    return ImportSummary(revision, len(new), len(triplets) - len(new))


def _read_json(file: Path) -> Any:
    limit = MOST_MEGABYTES * 1_000_000
    try:
        with file.open("rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})") from None
    if len(data) > limit:
        raise InputError(f"over the limit of {MOST_MEGABYTES} MB: split it into several files")
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON ({error})") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON parser would keep only the last of two topics that have the same name."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise InputError(f"{clip(key, 60)!r} appears twice in one object: join or rename them")
        found[key] = value
    return found


def _triplets(document: Any) -> Iterator[Triplet]:
    expected = f"expected a JSON object with the banks {' and '.join(_BANKS)}"
    if not isinstance(document, dict) or not document.keys() & _BANKS:
        raise InputError(expected)
    for name, bank in document.items():
        if name in _BANKS:
            yield from _bank(name, bank)
        elif isinstance(bank, dict) and any(isinstance(value, list) for value in bank.values()):
            raise InputError(f"{expected}, but found a bank named {clip(name, 60)!r}")


def _bank(name: str, bank: Any) -> Iterator[Triplet]:
    if not isinstance(bank, dict):
        raise InputError(f"{name}: expected an object with a list of triplets for each topic")
    for topic, lessons in bank.items():
        if topic == _TOPIC_LIST and _only_names(lessons):
            continue
        place = f"{name}, topic {clip(topic, 60)!r}"
        if not storable(topic).strip() or not isinstance(lessons, list):
            raise InputError(f"{place}: expected a topic's name and a list of its triplets")
        for number, item in enumerate(lessons, start=1):
            lesson = _lesson(item, f"{place}, entry {number}")
            yield Triplet(
                kind=_BANKS[name],
                topic=topic,
                behaviour=lesson.behavior,
                mistake=lesson.mistake,
                guidance=lesson.guidance,
                origin="imported",
            )


def _only_names(value: Any) -> bool:
    return not value or (isinstance(value, list) and all(isinstance(v, str) for v in value))


def _lesson(item: Any, place: str) -> _Lesson:
    try:
        return _Lesson.model_validate(item)
    except ValidationError as error:
        if field := error.errors()[0]["loc"]:
            raise InputError(f"{place}: {field[0]!r} must be there, and hold text") from None
        raise InputError(f"{place}: expected an object with behavior, mistake, guidance") from None
