"""Compares an answer with the accepted ones, without a model. Whatever is in doubt is unequal."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal

from dateutil import parser as dates
from text_to_num import alpha2digit, text2num

from expseek.text import UNSPACED

_LONGEST_VALUE = 100
_MOST_WORDS_IN_A_DATE = 5
# Only forms that read alike. Unicode's own folding would also turn 10³ into 103.
_LOOK_ALIKES = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    {"，": ", ", "、": ", ", "。": ". ", "−": "-", "–": "-", "’": "'", "\u202f": ",", "\u2009": ","}
)
_WRAPPED = re.compile(r"""(\*+|`+|"|')(.+)\1\.?|[“「《](.+)[”」》]\.?""", re.S)
_LETTER = rf"(?:[^\W\d{UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0970-\u0dff])"  # With vowel signs.
_HARMLESS = re.compile(
    rf"""
      (?<=[\w%)"'+\#*`])[.,;:!?](?=\s|$)               # The end of a clause
    | (?<={_LETTER})[.,](?={_LETTER})                  # J.K. Rowling
    | (?<={_LETTER}{_LETTER})-(?={_LETTER}{{2}})       # well-known
    | (?<!\S)(?:[Tt]he|THE|[Aa]n|a|^A)(?=\s+{_LETTER}{{2}})
    """,
    re.X,
)
_GROUPED = r"[1-9]\d{0,2}(?:,\d{3})+(?!\d)"
_WORD = re.compile(rf"(?:(?<![\w-])-)?(?:{_GROUPED}|\d+)(?:\.\d+)*|{_LETTER}+|\S")
_NUMBER = re.compile(rf"[-+]?(?:(?:{_GROUPED}|[1-9]\d*|0)(?:\.\d+)?|\.\d+)")
_MAY_BE_A_VERSION = re.compile(r"\d+\.[12]0")  # 3.10 comes long after 3.1.
_YEAR = re.compile(r"(?<!\d)\d{4}(?!\d)")
_ACCENTS = re.compile("[\u0300-\u036f]")


def exact_match(answer: str, gold: Sequence[str]) -> bool:
    """Equal apart from case, articles and harmless punctuation, or as a number or a date."""
    words, value = _words(answer), value_of(answer)
    return bool(words) and any(
        words == _words(each) or (value is not None and value == value_of(each)) for each in gold
    )


def f1(answer: str, gold: Sequence[str]) -> float:
    """The overlap of words, as in SQuAD, with the nearest accepted answer."""
    if exact_match(answer, gold):
        return 1.0
    given, best = Counter(_words(answer)), 0.0
    for wanted in (Counter(_words(each)) for each in gold):
        if shared := (given & wanted).total():
            best = max(best, 2 * shared / (given.total() + wanted.total()))
    return best


def contains(text: str, phrase: str) -> bool:
    """Whether the text mentions the phrase, in some spelling. This never makes an answer right."""
    wanted = _loosely(phrase)
    if wanted and f" {wanted} " in f" {_loosely(text)} ":
        return True
    day, words = value_of(phrase), text.split()
    return isinstance(day, datetime) and any(
        value_of(" ".join(words[start:end]).strip("(),;")) == day
        for at, word in enumerate(words)
        if str(day.year) in word
        for start in range(max(0, at + 1 - _MOST_WORDS_IN_A_DATE), at + 1)
        for end in range(at + 1, start + _MOST_WORDS_IN_A_DATE + 1)
    )


def value_of(text: str) -> Decimal | datetime | None:
    """The number or the day that the whole text is, if there is no doubt about it."""
    text = _plain(text).removesuffix(".")
    if not text or len(text) > _LONGEST_VALUE:
        return None
    if (len(text) == 1 and text.isalpha()) or _MAY_BE_A_VERSION.fullmatch(text):
        return None
    if _NUMBER.fullmatch(text):
        return Decimal(text.replace(",", ""))
    try:
        return Decimal(text2num(text.lower(), "en"))
    except ValueError:
        return _day(text)


def _day(text: str) -> datetime | None:
    """01/02/2024 may be either of two days, and a date with a part missing is no one day."""
    if not _YEAR.search(text) or ":" in text:
        return None
    readings = [(datetime(2000, 1, 1), False), (datetime(2004, 3, 3), not _YEAR.match(text))]
    try:
        first, second = (
            dates.parse(text, default=missing, dayfirst=day_first, ignoretz=True)
            for missing, day_first in readings
        )
    except (ValueError, ArithmeticError):
        return None
    return first if first == second else None


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFC", text).translate(_LOOK_ALIKES).strip()
    wrapped = _WRAPPED.fullmatch(text)
    return (wrapped[2] or wrapped[3]).strip() or text if wrapped else text


def _words(text: str) -> list[str]:
    """Any sign that may bear meaning is a word, and so is each character of Chinese."""
    found = _WORD.findall(_HARMLESS.sub(" ", _plain(text)).casefold())
    return [word.replace(",", "") or word for word in found]


def _loosely(text: str) -> str:
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    words = _words(alpha2digit(bare, "en", 0))
    return " ".join(word for word in words if word[-1].isalnum() or len(word) > 1)
