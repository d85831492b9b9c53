"""XSkill's experiences.json: texts by ids such as E0, which it renumbers and we do not keep."""

import re
from collections.abc import Iterator
from typing import Any

from expseek.errors import InputError
from expseek.knowledge.records import Experience
from expseek.text import clip, storable

FILE = "experiences.json"


def holds_experiences(document: Any) -> bool:
    if not isinstance(document, dict) or not document:
        return False
    return "experiences" in document or all(re.fullmatch(r"E\d+", key) for key in document)


def experiences(document: dict[str, Any]) -> Iterator[Experience]:
    texts = document.get("experiences", document)
    if isinstance(texts, list):
        texts = dict(enumerate(texts, 1))
    if not isinstance(texts, dict):
        raise InputError("experiences: expected an object with a text for each id")
    for key, text in texts.items():
        if not isinstance(text, str) or not storable(text).strip():
            raise InputError(f"experience {clip(str(key), 60)}: expected its text")
        yield Experience(action=text, origin="imported")
