"""The column names that task files use."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

Field = Literal["question", "answer", "aliases", "id", "images", "attachment"]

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
    "id": (("id",), ("taskid",), ("questionid",), ("docid",)),
    "images": (("images", "image", "imagepath", "imagepaths"),),
    "attachment": (("filename",),),
}
# What counts of a cell that is an object, such as {"text": ..., "answer_start": ...}.
OBJECT_KEYS = ("text", "value", "answer", "aliases", "path")
_NAME_CHARS = 200
_FIELDS = {name: field for field, groups in NAMES.items() for group in groups for name in group}


def plain_name(name: object) -> str:
    """`Final answer`, `final_answer` and `FinalAnswer` are one name."""
    return _plain(str(name)[:_NAME_CHARS])


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)).casefold()


def field_of(name: object) -> Field | None:
    return _FIELDS.get(plain_name(name))
