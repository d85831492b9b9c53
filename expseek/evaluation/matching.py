"""Compares an answer with the accepted ones, without a model."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import date

from expseek.evaluation.normalising import folded, words

MOST_EXTRA_WORDS = 10

_ARTICLES = ("a", "an", "the")
_JOINERS = ("and", "和")
_BETWEEN_ITEMS = re.compile(r"[;、\n]|,(?!\d{3}(?!\d))|(?<!\d),|\band\b|(?<=\w\w)和(?=\w\w)")
_MONTHS = "january february march april may june july august september october november december"
_DATES = (
    r"(?P<year>\d{4}) (?:年 )?(?P<month>\d\d?) (?:月 )?(?P<day>\d\d?)(?: 日)?",
    r"(?P<day>\d\d?)(?:th)? (?:of )?(?P<month>[a-z]{3,9}) (?P<year>\d{4})",
    r"(?P<month>[a-z]{3,9}) (?P<day>\d\d?)(?:th)? (?P<year>\d{4})",
    # 01/02/2024 may be either of two days, so it is compared as written.
    r"(?P<day>1[3-9]|[23]\d) (?P<month>\d\d?) (?P<year>\d{4})",
    r"(?P<month>\d\d?) (?P<day>1[3-9]|[23]\d) (?P<year>\d{4})",
)


def is_accurate(answer: str, gold: Sequence[str]) -> bool:
    """It contains an accepted answer, and is at most MOST_EXTRA_WORDS longer than that one."""
    length = len(_content(answer))
    return any(
        length <= len(_content(spelling)) + MOST_EXTRA_WORDS and _holds(answer, spelling)
        for spelling in _spellings(gold)
    )


def contains(text: str, gold_answer: str) -> bool:
    """On word boundaries. The items of a list may come in any order."""
    return any(_holds(text, spelling) for spelling in _spellings([gold_answer]))


def exact_match(answer: str, gold: Sequence[str]) -> bool:
    return any(_is_same(answer, spelling) for spelling in _spellings(gold))


def f1(answer: str, gold: Sequence[str]) -> float:
    """The overlap of words, as in SQuAD, with the nearest accepted answer."""
    if exact_match(answer, gold):
        return 1.0
    given, best = Counter(_content(answer)), 0.0
    for spelling in _spellings(gold):
        wanted = Counter(_content(spelling))
        if shared := (given & wanted).total():
            best = max(best, 2 * shared / (given.total() + wanted.total()))
    return best


def _content(text: str) -> list[str]:
    return [word for word in words(text) if word not in _ARTICLES]


def _is_same(answer: str, gold: str) -> bool:
    given, wanted = (
        Counter(word for word in _content(text) if word not in _JOINERS) for text in (answer, gold)
    )
    return given == wanted and _holds(answer, gold)


def _holds(text: str, gold: str) -> bool:
    wanted = _content(gold)
    if not wanted:
        return _holds_symbol(text, gold.strip())
    ending = words(gold)[-2:]
    if ending[-1] == "a" and not _has_run(words(text), ending):  # Vitamin A is not any vitamin.
        return False
    given = _content(text)
    if _has_run(given, wanted):
        return True
    items = [item for part in _BETWEEN_ITEMS.split(folded(gold)) if (item := _content(part))]
    needed = Counter(word for item in items for word in item)
    return len(items) > 1 and needed <= Counter(given) and all(_has_run(given, i) for i in items)


def _holds_symbol(text: str, gold: str) -> bool:
    """For an answer that normalising would erase: the choice "A", or a sign such as "+"."""
    if words(gold) and words(gold) == words(text):
        return True
    return bool(gold and re.search(rf"(?<!\w){re.escape(gold)}(?!\w)", text))


def _has_run(given: list[str], run: list[str]) -> bool:
    return f" {' '.join(run)} " in f" {' '.join(given)} "


def _spellings(gold: Sequence[str]) -> list[str]:
    """The accepted answers, and other ways to write those that are dates."""
    spellings = [gold] if isinstance(gold, str) else list(gold)
    for day in filter(None, map(_date, list(spellings))):
        month = _MONTHS.split()[day.month - 1]
        spellings += [str(day), f"{day.year}年{day.month}月{day.day}日"]
        for name in (month, month[:3]):
            for number in (day.day, f"{day.day}th"):
                spellings += [f"{number} {name} {day.year}", f"{name} {number} {day.year}"]
    return spellings


def _date(text: str) -> date | None:
    plain = " ".join(words(re.sub(r"(?<=\d)\.(?=\d)", "/", text)))
    for pattern in _DATES:
        if found := re.fullmatch(pattern, plain):
            named = (
                n for n, name in enumerate(_MONTHS.split(), 1) if name.startswith(found["month"])
            )
            try:
                return date(int(found["year"]), int(next(named, found["month"])), int(found["day"]))
            except ValueError:
                return None
    return None
