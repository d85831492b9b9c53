"""The words of an answer, in one spelling: no case, accents or punctuation, and plain numbers."""

import re
import unicodedata
from decimal import Decimal

from expseek.text import UNSPACED

_BELOW_TWENTY = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_VALUES = {word: value for value, word in enumerate(_BELOW_TWENTY.split())} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), 2)
}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_RANKS = {word: f"{rank}th" for rank, word in enumerate(_ORDINALS.split(), 1)}

_LETTERS = str.maketrans(
    {"−": "-", "&": " and ", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
)
_ACCENTS_AND_INVISIBLES = re.compile("[\u0300-\u036f\u00ad\u200b-\u200d\ufeff]")
_THIN_SPACE_IN_NUMBER = re.compile(r"(?<=\d)[\u2009\u202f](?=\d{3}(?!\d))")
_LETTER = rf"(?:[^\W_{UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])"  # \w lacks Indic vowel signs.
_INITIALS = re.compile(r"(?<![a-z.])[a-z](?:\.[a-z])+(?![a-z])")
_PERCENT = re.compile(r"\bper ?cent\b")
_TOKEN = re.compile(
    rf"""
      (?P<dotted>\d+(?:\.\d+){{2,}})
    | (?P<rank>\d+)(?:st|nd|rd|th)(?!{_LETTER})
    | (?P<decade>\d+0)['’]?s(?!{_LETTER})
    | (?P<sign>(?<!{_LETTER})(?<![-%)])-[$€£¥]?)?
      (?P<number>(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)
    | [{UNSPACED}]
    | {_LETTER}+(?:(?:\+\+|\#)(?!\w))?
    """,
    re.X,
)


def folded(text: str) -> str:
    text = re.sub("(?<![０-９])，", ", ", text)  # Between plain digits, it separates two numbers.
    text = _THIN_SPACE_IN_NUMBER.sub(",", text)
    text = re.sub("(?<=[0-9])(?=[¼-¾⅐-⅞²³¹])", " ", text)
    text = unicodedata.normalize("NFKD", text).casefold().translate(_LETTERS)
    return unicodedata.normalize("NFC", _ACCENTS_AND_INVISIBLES.sub("", text))


def words(text: str) -> list[str]:
    """Each character of an unspaced script, such as Chinese, is a word."""
    text = _INITIALS.sub(lambda found: found[0].replace(".", ""), _PERCENT.sub("%", folded(text)))
    tokens = [_token(found) for found in _TOKEN.finditer(text)]
    result, position = [], 0
    while position < len(tokens):
        word, position = _next_word(tokens, position)
        result.append(word)
    return result


def _token(found: re.Match[str]) -> str | Decimal:
    if found["number"]:
        return Decimal(("-" if found["sign"] else "") + found["number"].replace(",", ""))
    if found["rank"]:
        return f"{found['rank']}th"
    return f"{found['decade']}s" if found["decade"] else _RANKS.get(found[0], found[0])


def _next_word(tokens: list[str | Decimal], start: int) -> tuple[str, int]:
    """The word at `start` and the position after it. "Two hundred and five" is one word."""
    first = tokens[start]
    if isinstance(first, str) and first not in _VALUES:
        return first, start + 1
    group = Decimal(_VALUES[first]) if isinstance(first, str) else first
    room = 10 if isinstance(first, str) and group >= 20 else 0
    total, end = Decimal(0), start + 1
    for position in range(end, len(tokens)):
        word = str(tokens[position])
        if word in _SCALES and group:
            room = _SCALES[word]
            total, group = (
                (total, group * room) if room == 100 else (total + group * room, Decimal())
            )
        elif 0 < _VALUES.get(word, 0) < room:
            group, room = group + _VALUES[word], 10 if _VALUES[word] >= 20 else 0
        elif word == "and" and room >= 100:
            continue
        else:
            break
        end = position + 1
    digits = f"{total + group if total else group:f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits, end
