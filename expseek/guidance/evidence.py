"""Checks an answer against the words of what the run read."""

import re
import threading
from decimal import Decimal
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from cachetools import LRUCache, cached
from py_rust_stemmers import SnowballStemmer
from text_to_num import alpha2digit

from expseek.guidance.following import citation_of, follows_correction
from expseek.records import Citation, Passage, Run, Step, run_images
from expseek.text import STOP_WORDS, count_words, terms
from expseek.tools.passages import sentences
from expseek.tools.ranking import best_first, stemmed_relevance, stems

_ENOUGH = 0.5
_FACT_WORDS = 15
_MOST_CITATIONS = 3
_MOST_OPERANDS = 30
_RANK_BONUS = 0.3
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_ADDRESS = re.compile(r"(?:https?://|(?=www\.))([!#-&*-;=?-Z_a-z~]*[\w=])", re.I | re.A)
_CLOSED_ANSWER = re.compile(r"\W*((yes|no)\b(?![ .]*\d)|(是的?|否|不是)\b)", re.I)
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_LIST_MARK = re.compile(r"^\s*\d{1,2}[.)] |\[\d+\]", re.M)
_ASKS_AMOUNT = re.compile(r"\bhow (many|much|long|old|far)\b|多少|多久|几", re.I)
_LONE_HAN = re.compile("[\u3400-\u9fff]")
_OPEN_QUESTION = re.compile(r"\b(what|which|whom?|whose|when|where|why|how)\b", re.I)
_CLOSED_QUESTION = re.compile(r"(^|[,.] )(is|are|was|were|do|does|did|has|have|can|will)\b", re.I)
_CHOICE = re.compile(r"\bor\b|还是", re.I)
_FILLER = STOP_WORDS | set(terms("yes no not answer 是 否 不是 是的"))
_stemmer = SnowballStemmer("english")
_KEPT_STEMS = 300_000  # Each guidance looks at all that its run has read.


class _Sentence(NamedTuple):
    source: str
    quote: str
    stems: list[str]
    rank: int
    """Its passage's place in its tool result."""

    def cited(self) -> Citation:
        return Citation(source=self.source, quote=self.quote)


def content_words(text: str) -> set[str]:
    words = [word for word in terms(_THOUSANDS.sub("", text)) if word not in _FILLER]
    return set(_stemmer.stem_words(words))


def claim_of(answer: str, question: str) -> set[str]:
    """A yes, a no or a choice among the question's own words claims the question's subject."""
    said, asked = content_words(_ADDRESS.sub(" ", answer)), content_words(question)
    return (said - asked) or said or content_words(answer) or asked


def is_yes_or_no(answer: str, question: str) -> bool:
    """To a question that can take one."""
    is_open = _OPEN_QUESTION.search(question) and not _CLOSED_QUESTION.search(question)
    return bool(_CLOSED_ANSWER.match(answer)) and not is_open


def is_closed(answer: str, question: str) -> bool:
    """Whether the answer is a yes, a no, or one of the choices that the question offers."""
    chosen = _CHOICE.search(question) and content_words(answer) <= content_words(question)
    return bool(chosen) or is_yes_or_no(answer, question)


def echoes(answer: str, question: str) -> bool:
    """Whether the answer to an open question only repeats that question's words."""
    said = content_words(answer)
    if not said or is_closed(answer, question) or answer.rstrip(" .").endswith(" A"):
        return False  # Vitamin A is more than a vitamin.
    return said <= content_words(question)


def only_wraps(answer: str, words: str, question: str) -> bool:
    """Whether the answer is those words, in a sentence made of the question's."""
    said, wrapped = set(terms(answer)) - STOP_WORDS, content_words(words)
    added = set(_stemmer.stem_words(list(said))) - wrapped
    return wrapped < content_words(answer) and added <= content_words(question)


def is_supported(answer: str, run: Run, steps: list[Step]) -> bool:
    """Whether most words that the answer adds to the question were read, and every number."""
    if follows_correction(answer, run):
        return True
    texts = list(map(source_text, _read(steps)))
    texts += [text for turn in run["earlier_turns"] for text in (turn["question"], turn["answer"])]
    sources = [passage["source"] for passage in _read(steps)]
    if addresses := _addresses(answer):
        if addresses - _addresses(" ".join([run["question"], *sources, *texts])):
            return False
        texts += sources
    read, answer = " ".join(texts), _with_operands(answer, run["question"], steps)
    known, claim = _words_and_han(read), _claim(answer, run, steps)
    invented = _invents_figures(answer, f"{read} {run['question']}")
    return bool(known) and not invented and (not claim or len(claim & known) > _ENOUGH * len(claim))


def is_unsupported(answer: str, run: Run, steps: list[Step]) -> bool:
    """False also where words cannot tell. What was seen in an image leaves none to check."""
    if run_images(run, steps) or is_supported(answer, run, steps):
        return False
    if "host_tools" not in run:
        return True
    # A host's agent also greets, explains and reports what it did, in words of its own.
    told = [text for turn in run["earlier_turns"] for text in (turn["question"], turn["answer"])]
    known = [run["instructions"], run["question"], *told, *map(source_text, _read(steps))]
    has_looked = any(step["tool_calls"] for step in steps)
    asks_a_fact = _OPEN_QUESTION.search(run["question"]) and count_words(answer) <= _FACT_WORDS
    could_have_looked = bool(run["host_tools"] and asks_a_fact)
    return (has_looked or could_have_looked) and _invents_figures(answer, " ".join(known))


def source_text(passage: Passage) -> str:
    return passage.get("found", passage["text"])


def figures_in(text: str) -> set[Decimal]:
    """Its numbers, in digits or in words."""
    return _numbers(alpha2digit(text, "en", 0))


def _invents_figures(answer: str, known: str) -> bool:
    stated = _numbers(_ADDRESS.sub(" ", answer)) - _numbers(known)
    return bool(stated and stated - figures_in(known))


def _claim(answer: str, run: Run, steps: list[Step]) -> set[str]:
    """What it adds to the question, and to the subjects that the tools were asked about."""
    claim = claim_of(answer, run["question"])
    subjects = content_words(" ".join(passage.get("about", "") for passage in _read(steps)))
    return (claim - subjects) or claim


def cite(answer: str, run: Run, steps: list[Step]) -> list[Citation]:
    """The fewest read sentences that hold a supported answer's words."""
    if follows_correction(answer, run):
        return [citation_of(run["correction"])]
    if not answer or not is_supported(answer, run, steps):
        return []
    answer = _with_operands(answer, run["question"], steps)
    asked, uncited = content_words(run["question"]), _claim(answer, run, steps)
    found: dict[str, set[str]] = {}
    for passage in _read(steps):
        found.setdefault(passage["source"], set()).update(_words_and_han(source_text(passage)))
    quotes = [(_words_and_han(s.quote) & found[s.source], s.cited()) for s in _sentences(steps)]
    citations: list[Citation] = []
    least = max(1, len(uncited) // 4)
    while quotes and len(citations) < _MOST_CITATIONS:
        words, citation = max(quotes, key=lambda q: (len(q[0] & uncited), len(q[0] & asked)))
        if len(words & uncited) < (least if citations else 1):
            break
        citations.append(citation)
        uncited -= words
    return citations


def bearing_on(question: str, steps: list[Step]) -> list[Citation]:
    """The read sentences that match the question, best first. A tool's own order breaks ties."""
    found = _sentences(steps)
    scores = stemmed_relevance([each.stems for each in found], question)
    best = max(scores, default=0)
    scores = [
        score and score / best + _RANK_BONUS / (1 + each.rank)
        for score, each in zip(scores, found, strict=True)
    ]
    return [found[at].cited() for at in best_first(scores) if scores[at]]


def key_quotes(question: str, steps: list[Step]) -> list[Citation]:
    """The sentence that best matches the question, and one for the words that it leaves open."""
    ranked = bearing_on(question, steps)
    if not ranked:
        return []
    still_open = content_words(question) - content_words(ranked[0]["quote"])

    def covered(each: Citation) -> int:
        return len(still_open & content_words(each["quote"]))

    second = max(ranked, key=covered)
    return [ranked[0], second] if covered(second) > 1 else ranked[:1]


def unanswered(question: str, steps: list[Step]) -> list[str]:
    """The question's words that nothing read has."""
    texts = (text for each in _read(steps) for text in (each["text"], each.get("about", "")))
    known = set[str]().union(*(_shared_words(text, question) for text in texts))
    return [word for word in dict.fromkeys(terms(question)) if content_words(word) - known]


@lru_cache(maxsize=1024)
def _shared_words(text: str, question: str) -> set[str]:
    return content_words(text) & content_words(" ".join(terms(question)))


def _words_and_han(text: str) -> set[str]:
    """One Han character can be a whole answer."""
    return content_words(text) | set(_LONE_HAN.findall(text))


def _numbers(text: str) -> set[Decimal]:
    plain = _THOUSANDS.sub("", _LIST_MARK.sub("", text))
    return set(map(Decimal, _NUMBER.findall(plain)))


def _with_operands(answer: str, question: str, steps: list[Step]) -> str:
    """An amount that is the sum or difference of two in the best sentences rests on those two."""
    stated = _numbers(answer)
    if len(stated) != 1 or not _ASKS_AMOUNT.search(question):
        return answer
    best = bearing_on(question, steps)[:_MOST_CITATIONS]
    read = _numbers(" ".join(each["quote"] for each in best))
    pairs = () if stated & read else combinations(sorted(read)[:_MOST_OPERANDS], 2)
    return next((f"{a} {b}" for a, b in pairs if stated & {a + b, b - a}), answer)


def _read(steps: list[Step]) -> list[Passage]:
    return [passage for step in steps for passage in step["passages"]]


def _sentences(steps: list[Step]) -> list[_Sentence]:
    """Each once, where it was first read."""
    found: dict[tuple[str, str], _Sentence] = {}
    for step in steps:
        for rank, passage in enumerate(step["passages"]):
            if passage.get("found") != "":
                for each in _split(passage["source"], passage["text"], rank):
                    found.setdefault(each[:2], each)
    return list(found.values())


def _stems_in(split: list[_Sentence]) -> int:
    return 1 + sum(len(each.stems) for each in split)


@cached(LRUCache(_KEPT_STEMS, _stems_in), lock=threading.Lock())
def _split(source: str, text: str, rank: int) -> list[_Sentence]:
    return [_Sentence(source, quote, stems(quote), rank) for quote in sentences(text)]


def _addresses(text: str) -> set[str]:
    found = (address.partition("#")[0] for address in _ADDRESS.findall(text))
    return {address.casefold().removeprefix("www.").rstrip("/") for address in found}
