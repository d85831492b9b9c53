"""The files that the papers' authors publish: ExpSeek's banks, and XSkill's experiences."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import AliasChoices, BaseModel, Field

from expseek.errors import InputError
from expseek.knowledge.formats.parsing import naming
from expseek.knowledge.records import Experience, Text, Triplet
from expseek.settings import StepKind
from expseek.text import clip, storable

_BANKS: dict[str, StepKind] = {"process_exp": "process", "final_exp": "answer"}
_TOPIC_LIST = "label_pool"
EXPECTED = f"expected a JSON object with the banks {' and '.join(_BANKS)}"

XSKILL_FILE = "experiences.json"


class _Lesson(BaseModel):
    behavior: Text = Field(validation_alias=AliasChoices("behavior", "behaviour"))
    mistake: Text
    guidance: Text


def holds_banks(document: Any) -> bool:
    return isinstance(document, dict) and bool(document.keys() & _BANKS)


def triplets(document: dict[str, Any]) -> Iterator[Triplet]:
    for name, bank in document.items():
        if name in _BANKS:
            yield from _bank(name, bank)
        elif isinstance(bank, dict) and any(isinstance(value, list) for value in bank.values()):
            raise InputError(f"{EXPECTED}, but found a bank named {clip(name, 60)!r}")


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
            with naming(f"{place}, entry {number}"):
                if not isinstance(item, dict):
                    raise InputError("expected an object with behavior, mistake, guidance")
                lesson = _Lesson.model_validate(item)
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


def holds_experiences(document: Any) -> bool:
    if not isinstance(document, dict) or not document:
        return False
    return "experiences" in document or all(re.fullmatch(r"E\d+", key) for key in document)


def experiences(document: dict[str, Any]) -> Iterator[Experience]:
    """XSkill renumbers its ids, such as E0, so they are not kept."""
    texts = document.get("experiences", document)
    if isinstance(texts, list):
        texts = dict(enumerate(texts, 1))
    if not isinstance(texts, dict):
        raise InputError("experiences: expected an object with a text for each id")
    for key, text in texts.items():
        if not isinstance(text, str) or not storable(text).strip():
            raise InputError(f"experience {clip(str(key), 60)}: expected its text")
        yield Experience(action=text, origin="imported")
