"""Whether two questions ask the same, told by their words. Whatever is in doubt differs.

No embedder takes part: to one, a near miss is as close as a paraphrase, and a word's opposite is
as close as its synonym.
"""

import re
import unicodedata
from collections import Counter
from functools import lru_cache
from itertools import combinations, pairwise
from typing import NamedTuple

from py_rust_stemmers import SnowballStemmer
from text_to_num import alpha2digit

from expseek.guidance.wordings import DIRECTIONS, DO, EMPTY, LINKS, OPENERS, TENSES, standardised
from expseek.text import UNSPACED

_MOST_REWORDED_CHARS = 400
_LETTER = rf"[^\W\d{UNSPACED}]"
_WORD = re.compile(rf"\.?\d+(?:[.,:]\d+)*\w*|{_LETTER}[^\W{UNSPACED}]*|'[sd]\b|\S", re.I)
_YEAR = re.compile(r"(?:19|20)\d\d")
_PUNCTUATION = frozenset(".,;:?!'\"`“”‘。，？！¿")
_SPELLINGS = [
    (re.compile(pattern, re.I), plain)
    for pattern, plain in {
        "’": "'",
        r"\b(?:can't|cannot)": "can not",
        r"\bwon't": "will not",
        r"n't\b": " not",
        r"\b(what|who|when|where|how)'s\b": r"\1 is",
        r"(?<=\d),(?=\d{3}\b)": "",
        r"(?<=[a-z]{2})-(?=[a-z]{2})": " ",
        r"(?<=\d)!": " factorial",
        "!=": "≠",
        r"\b((?:mon|tues|wednes|thurs|fri|satur|sun)day)s\b": r"\1",
        # "In May, who won?" is "who won in May".
        r"^((?:in|on|at|for|after|before|during|from) [^,]+), ([^?]+)\??$": r"\2. \1",
    }.items()
]
_stemmer = SnowballStemmer("english")


class _Question(NamedTuple):
    words: list[str]
    names: dict[str, str]
    """The words that have a capital within a sentence, each with its spelling."""


class _Meaning(NamedTuple):
    asked: list[str]
    terms: list[str]
    described: set[tuple[str, str]]
    """A term and one that describes it: alike for "x of y" and "y's x"."""
    tense: str | None
    has_do: bool


def is_same_question(first: str, second: str) -> bool:
    """They must ask for one kind of thing, with the same terms in the same roles."""
    if max(len(first), len(second)) > _MOST_REWORDED_CHARS:
        return first.casefold().split() == second.casefold().split()
    one, other = _read(first), _read(second)
    if any(other.names.get(word, spelt) != spelt for word, spelt in one.names.items()):
        return False  # A mW is no MW.
    if one.words == other.words:
        return bool(one.words) or first == second
    names = {*one.names, *other.names}
    ours, theirs = _meaning(one.words, names), _meaning(other.words, names)
    return (
        bool(ours.terms)
        and ours.asked == theirs.asked
        and Counter(ours.terms) == Counter(theirs.terms)
        and len({ours.tense, theirs.tense} - {None}) < 2
        and _keeps_roles(ours, theirs, names)
    )


@lru_cache(maxsize=16_384)
def _read(question: str) -> _Question:
    text = unicodedata.normalize("NFC", question)
    for pattern, plain in _SPELLINGS:
        text = pattern.sub(plain, text)
    found = _WORD.findall(alpha2digit(text, "en", 0))
    names = {
        word.casefold(): word
        for before, word in pairwise([".", *found])
        if before not in ".?!:" and word not in ("I", "The", word.lower())
    }
    if text.isupper() or text.istitle():
        names = {}
    return _Question([word.casefold() for word in found if word not in _PUNCTUATION], names)


def _meaning(words: list[str], names: set[str]) -> _Meaning:
    # Marked, a name such as WHO, Price or the A of vitamin A is not taken for a common word.
    plain = standardised([f"_{word}" if word in names else word for word in words])
    # "The largest in population" does not ask for a population.
    plain = [
        word.lower() if before in LINKS and word not in OPENERS else word
        for before, word in pairwise(["", *plain])
    ]
    asked = [word for word in plain if word.isupper()]
    if plain and plain[0] in TENSES:
        asked.append("EXISTENCE" if "there" in plain else "WHETHER")
    phrases: list[list[str]] = [[]]
    for word in plain:
        if word in LINKS:
            phrases.append([])
        elif word in OPENERS:
            phrases += [[], []]  # What follows does not describe what came before.
        elif word not in EMPTY and word not in asked:
            phrases[-1].append(_uninflected(word))
    terms = [term for phrase in phrases for term in phrase]
    phrases = [[term for term in phrase if not _YEAR.fullmatch(term)] for phrase in phrases]
    described = {pair[::-1] for phrase in phrases for pair in combinations(phrase, 2)}
    described |= {(head[-1], tail[-1]) for head, tail in pairwise(phrases) if head and tail}
    return _Meaning(asked, terms, described, _tense(words, plain), not DO.isdisjoint(plain))


def _uninflected(word: str) -> str:
    """A stemmer alone would also make one word of "universe" and "university"."""
    if not word.isalpha():
        return word
    stem = _stemmer.stem_word(word)
    ending = word.removeprefix(stem.removesuffix("i").removesuffix("e"))
    return stem if re.fullmatch(r"e+|y|.?(?:e?s|ed|ing)", ending) else word


def _tense(words: list[str], plain: list[str]) -> str | None:
    if auxiliary := next((word for word in plain if word in TENSES), None):
        return TENSES[auxiliary]
    if any(word.endswith("ed") for word in words):
        return "past"
    verb = words[1] if len(words) > 1 and words[0] == "who" else ""
    return "present" if verb.endswith("s") and verb not in TENSES else None


def _keeps_roles(ours: _Meaning, theirs: _Meaning, names: set[str]) -> bool:
    """A phrase may move, but no two terms may change places."""

    def anchors(terms: list[str]) -> tuple[object, ...]:
        return (
            [term for term in terms if term.removeprefix("_") in names],
            [term for term in terms if term[0].isdigit()],
            {pair for pair in pairwise([*terms, ""]) if pair[0] in DIRECTIONS},
        )

    if anchors(ours.terms) != anchors(theirs.terms):
        return False
    if ours.has_do != theirs.has_do and set(ours.asked) <= {"WHO", "COUNT"}:
        return ours.terms == theirs.terms  # Who beat them, and who did they beat?
    if any(pair[::-1] in theirs.described - ours.described for pair in ours.described):
        return False
    places = {term: [at for at, t in enumerate(theirs.terms) if t == term] for term in ours.terms}
    moved = [places[term].pop(0) for term in ours.terms if not _YEAR.fullmatch(term)]
    return not any(first > middle > last for first, middle, last in combinations(moved, 3))
