"""Worked examples: calls that gave a right answer, shown for questions of the same kind.

A question's kind is its wording without the names and numbers that a call copies from it.
"""

import json
import math
import re
import threading
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from cachetools import LRUCache, cached

from expseek.guidance.provenance import leaves
from expseek.knowledge import Experience, Snapshot
from expseek.protocol.transcript import call_text
from expseek.records import Example, ToolCall, WorkedStep
from expseek.text import STOP_WORDS, one_line, terms
from expseek.tools.ranking import stems

_RESULT = "Result: "
_BLANK = "_"
_SHORT_QUESTION_CHARS = 300
_LEAST_LIKENESS = 0.25
_LITERAL = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w.])\d+(?:\.\d+)?""")
_WORDS_OF_NO_KIND = set(stems(" ".join(STOP_WORDS))) | {_BLANK}

Features = dict[tuple[str, ...], float]


def action_of(steps: Sequence[WorkedStep]) -> str:
    """As an experience stores them, where a person can read and edit them."""
    return "\n".join(f"{call_text(s['call'])}\n{_RESULT}{one_line(s['result'])}" for s in steps)


def example_of(entry: Experience) -> Example | None:
    """None if an edit has left it unreadable."""
    lines = entry.action.split("\n")
    try:
        steps = [
            WorkedStep(
                call=ToolCall(name=str(call["name"]), arguments=dict(call["arguments"])),
                result=result.removeprefix(_RESULT),
            )
            for call, result in zip(map(json.loads, lines[::2]), lines[1::2], strict=True)
        ]
    except (ValueError, TypeError, KeyError):
        return None
    return Example(id=entry.id, question=entry.condition, steps=steps)


def request_in(question: str) -> str:
    """A long question is mostly material, such as a table. Its last question says what to do."""
    if len(question) <= _SHORT_QUESTION_CHARS:
        return question
    lines = [line for line in question.splitlines() if line.strip()]
    return next((line for line in reversed(lines) if re.search("[?？]", line)), lines[-1])


def literals_of(example: Example) -> set[str]:
    """The stems that its calls copy from its question: quoted, numbers, or a whole argument."""
    asked, found = set(stems(example["question"])), set[str]()
    for value in leaves([step["call"]["arguments"] for step in example["steps"]]):
        is_copied = set(stems(value)) <= asked
        found.update(stems(value if is_copied else " ".join(_LITERAL.findall(value))))
    return found & asked


def shape_of(example: Example) -> str:
    """Its calls, whatever their literals."""
    copied, words = literals_of(example), []
    for step in example["steps"]:
        values = (_LITERAL.sub(" ", value) for value in leaves(step["call"]["arguments"]))
        pieces = re.findall(r"\w+|[^\w\s;]", " ".join(values).casefold())
        words += [step["call"]["name"], *(w for w in pieces if not set(stems(w)) & copied)]
    return " ".join(words)


def kind_of(question: str, literals: Collection[str]) -> list[str]:
    words = stems(request_in(question))
    masked = (_BLANK if word in literals or word.isdigit() else word for word in words)
    return [word for word, _ in groupby(masked)]


def nearest(
    question: str, knowledge: Snapshot, tools: Collection[str], limit: int, *, hides_own: bool
) -> list[Example]:
    """Nearest first, no two of one shape, and none that is not near or needs another tool."""
    index, found = _index(knowledge), dict[str, Example]()
    asked = terms(request_in(question))
    for example, shape in index.like(question):
        is_hidden = hides_own and terms(request_in(example["question"])) == asked
        is_usable = all(step["call"]["name"] in tools for step in example["steps"])
        if is_usable and not is_hidden and len(found) < limit:
            found.setdefault(shape, example)
    return list(found.values())


@dataclass
class _Index:
    """Weighted words and word pairs. An embedding would go by the names instead."""

    examples: list[Example]

    def __post_init__(self) -> None:
        literals = list(map(literals_of, self.examples))
        kinds = [
            kind_of(e["question"], own) for e, own in zip(self.examples, literals, strict=True)
        ]
        self._counts = Counter(feature for kind in kinds for feature in _features(kind))
        masked = Counter(word for own in literals for word in own)
        self._literals = {word for word in masked if masked[word] > self._counts[word,]}
        self._vectors = [self._vector(_features(kind)) for kind in kinds]
        self._shapes = list(map(shape_of, self.examples))

    def like(self, question: str) -> list[tuple[Example, str]]:
        kind = kind_of(question, self._literals)
        # A word that no example has may be a new name. It still counts against the likeness.
        unknown = {word for word in kind if not self._counts[word,]}
        wanted = self._vector(
            _features(kind_of(question, self._literals | unknown)) | _words(unknown)
        )
        telling = _words(set(kind) - _WORDS_OF_NO_KIND)
        scored = [
            (sum(weight * vector.get(feature, 0) for feature, weight in wanted.items()), place)
            for place, vector in enumerate(self._vectors)
            if not telling.isdisjoint(vector)
        ]
        return [
            (self.examples[place], self._shapes[place])
            for likeness, place in sorted(scored, reverse=True)
            if likeness >= _LEAST_LIKENESS
        ]

    def _vector(self, features: set[tuple[str, ...]]) -> Features:
        total = len(self.examples) + 1
        weights = {each: 1 + math.log(total / (1 + self._counts[each])) for each in features}
        length = math.hypot(*weights.values())
        return {each: weight / length for each, weight in weights.items()}


def _words(words: Collection[str]) -> set[tuple[str, ...]]:
    return {(word,) for word in words}


def _features(kind: list[str]) -> set[tuple[str, ...]]:
    return _words(kind) | set(pairwise(kind))


@cached(LRUCache(4), key=lambda knowledge: knowledge.token, lock=threading.Lock())
def _index(knowledge: Snapshot) -> _Index:
    return _Index([each for each in map(example_of, knowledge.experiences("worked")) if each])
