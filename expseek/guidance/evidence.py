"""Checks an answer against the words of what the run read."""

import re

from py_rust_stemmers import SnowballStemmer

from expseek.records import Citation, Passage, Run, Step
from expseek.text import terms
from expseek.tools.passages import sentences

_ENOUGH = 0.5
_MOST_CITATIONS = 3
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_FILLER = frozenset(
    terms(
        "a an the and or but of in on at to for from by with as is are was were be been it its "
        "this that these those they he she his her their has have had do does did s yes no not "
        "what which who whom whose when where why how answer 是 否 不是 是的"
    )
)
_stemmer = SnowballStemmer("english")


def content_words(text: str) -> set[str]:
    words = [word for word in terms(_THOUSANDS.sub("", text)) if word not in _FILLER]
    return set(_stemmer.stem_words(words))


def is_supported(answer: str, run: Run, steps: list[Step]) -> bool:
    """Whether most of what the answer adds to the question was read, its numbers included."""
    texts = [passage["text"] for passage in _read(steps)]
    texts += [text for turn in run["earlier_turns"] for text in (turn["question"], turn["answer"])]
    known = content_words(" ".join(texts))
    claim = _claim(answer, run["question"])
    numbers = {word for word in claim if word.isdigit()}
    return bool(known) and all(
        len(words & known) >= _ENOUGH * len(words) for words in (claim, numbers)
    )


def cite(answer: str, run: Run, steps: list[Step]) -> list[Citation]:
    """The fewest read sentences that hold a supported answer's words."""
    if not answer or not is_supported(answer, run, steps):
        return []
    asked, uncited = content_words(run["question"]), _claim(answer, run["question"])
    quotes = [
        (content_words(quote), Citation(source=passage["source"], quote=quote))
        for passage in _read(steps)
        for quote in sentences(passage["text"])
    ]
    citations: list[Citation] = []
    least = max(1, len(uncited) // 4)
    while quotes and len(citations) < _MOST_CITATIONS:
        words, citation = max(quotes, key=lambda q: (len(q[0] & uncited), len(q[0] & asked)))
        if len(words & uncited) < (least if citations else 1):
            break
        citations.append(citation)
        uncited -= words
    return citations


def _read(steps: list[Step]) -> list[Passage]:
    return [passage for step in steps for passage in step["passages"]]


def _claim(answer: str, question: str) -> set[str]:
    """A yes, a no or a choice among the question's own words claims the question's subject."""
    said, asked = content_words(answer), content_words(question)
    return (said - asked) or said or asked
