"""Narrows the list of runs, and cuts a long list into pages."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from expseek.traces import RunSummary

PAGE_SIZE = 50
LOW_CONFIDENCE = 0.5

FILTERS: dict[str, Callable[[RunSummary], bool]] = {
    "wrong": lambda run: run.correct is False,
    "right": lambda run: run.correct is True,
    "guided": lambda run: bool(run.guided),
    "low-confidence": lambda run: run.confidence is not None and run.confidence < LOW_CONFIDENCE,
    "unsupported": lambda run: run.supported is False,
    "unfinished": lambda run: run.status == "unfinished",
}

_Item = TypeVar("_Item")


class Page(NamedTuple, Generic[_Item]):
    rows: Sequence[_Item]
    number: int
    last: int
    total: int


def page_of(items: Sequence[_Item], wanted: str) -> Page[_Item]:
    last = max(1, -(-len(items) // PAGE_SIZE))
    number = min(max(whole_number(wanted) or 1, 1), last)
    return Page(items[(number - 1) * PAGE_SIZE : number * PAGE_SIZE], number, last, len(items))


def whole_number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 10 else None


def mentions(words: str, *texts: str) -> bool:
    whole = " ".join(texts).casefold()
    return all(word in whole for word in words.casefold().split())
