"""BM25 over stemmed words and the characters of unspaced scripts."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain, pairwise

from py_rust_stemmers import SnowballStemmer

from expseek.text import STOP_WORDS, terms

_SATURATION = 1.2
_LENGTH_PENALTY = 0.5
_PHRASE_BONUS = 0.25
_WEAKEST_SHARE = 0.25
_STEMMER = SnowballStemmer("english")
_HAN = re.compile("[\u3400-\u4dbf\u4e00-\u9fff]")
_ACCENTS = re.compile("[\u0300-\u036f]")
# Question words are rare in documents, so BM25 alone would take them for key words.
_FILLER = re.compile(
    rf"\bhow (?:many|much)\b|\b(?:{'|'.join(sorted(STOP_WORDS))})\b"
    "|为什么|什么|多少|哪[个些里一]?|谁",
    re.I,
)


@lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", word)))
    return str(_STEMMER.stem_word(plain))


def stems(text: str) -> list[str]:
    """What a text is matched by. A single Han character can be a word, so each counts too."""
    return [*map(_stem, terms(text)), *_HAN.findall(text)]


def query_stems(query: str) -> list[str]:
    return stems(_FILLER.sub(" ", query)) or stems(query)


def rarities(frequencies: Mapping[str, int], total: int) -> dict[str, float]:
    """The weight of each stem, given how many of `total` texts hold it."""
    return {
        stem: math.log(1 + (total - count + 0.5) / (count + 0.5))
        for stem, count in frequencies.items()
    }


def bm25(
    texts: Sequence[Sequence[str]], query: Sequence[str], weights: Mapping[str, float]
) -> list[float]:
    """The score of each stemmed text, raised where query words stand side by side.

    Scores far below the best are 0: such texts share only a common word with the query.
    """
    mean_length = sum(map(len, texts)) / len(texts) if any(texts) else 1
    phrases = set(pairwise(query))

    def score(text: Sequence[str]) -> float:
        matches = list(filter(weights.__contains__, text))
        if not matches:
            return 0.0
        counts = {stem: matches.count(stem) for stem in dict.fromkeys(matches)}
        damping = _SATURATION * (1 + _LENGTH_PENALTY * (len(text) / mean_length - 1))
        words = sum(
            weights[stem] * n * (_SATURATION + 1) / (n + damping) for stem, n in counts.items()
        )
        shared = phrases.intersection(pairwise(text)) if len(counts) > 1 else ()
        return words + _PHRASE_BONUS * math.fsum(min(weights[a], weights[b]) for a, b in shared)

    scores = [score(text) for text in texts]
    weakest = _WEAKEST_SHARE * max(scores, default=0)
    return [value if value >= weakest else 0.0 for value in scores]


def relevance(texts: Sequence[str], goal: str) -> list[float]:
    """Each text's score against the others; 0 where it does not match the goal."""
    return stemmed_relevance([stems(text) for text in texts], goal)


def stemmed_relevance(texts: Sequence[Sequence[str]], goal: str) -> list[float]:
    query = query_stems(goal)
    wanted = set(query)
    frequencies = Counter(chain.from_iterable(map(wanted.intersection, texts)))
    return bm25(texts, query, rarities(frequencies, len(texts)))


def best_first(scores: Sequence[float]) -> list[int]:
    """Positions by falling score. Ties keep their order."""
    return sorted(range(len(scores)), key=lambda position: -scores[position])
