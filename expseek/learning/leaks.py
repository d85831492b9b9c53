"""Keeps the gold answer out of a lesson."""

import re
from typing import TypeVar, cast

from expseek.evaluation.matching import contains
from expseek.guidance.evidence import content_words
from expseek.knowledge import Entry
from expseek.text import UNSPACED

Lesson = TypeVar("Lesson", bound=Entry)

_STEP_NUMBER = re.compile(r"(?im)\bsteps? \d+|^\d+\. |image_\d+")
_TEXTS = (
    "topic",
    "behaviour",
    "mistake",
    "guidance",
    "condition",
    "action",
    "name",
    "description",
    "body",
)
_VARIABLE = "[ANSWER]"
_SHORT_ANSWER_WORDS = 6
# A small number, an option's letter or a short word turns up in any advice ("compare two sources").
_EVERYDAY = re.compile(r"\d{1,3}|[A-Za-z]|[a-z]{2,6}")
_ASSERTION = re.compile(
    r"(?:\b(?:answer(?:ed| (?:is|was|should be))|sa(?:y|id)|replied|cho(?:se|sen)|rather than"
    r"|instead of|(?:correct|right|real) \w+ (?:is|was))\b"
    r"|\b(?:always|to|should) answer\b|答案[是为])"
    r"(?:\W{0,3}[\w-]+){1,3}",
    re.I,
)


def without_gold(lesson: Lesson, question: str, gold: list[str]) -> Lesson | None:
    """With a variable in place of the answer and its telling parts; None if one still shows."""
    answers = [answer for answer in gold if content_words(answer)]
    parts = {part for answer in answers for part in _parts(answer) if not contains(question, part)}
    secrets = sorted({*answers, *parts}, key=len, reverse=True)
    fields = lesson.model_dump(exclude={"id"})
    for name in (name for name in _TEXTS if fields.get(name)):
        for secret in secrets:
            fields[name] = _hide(secret, fields[name])
        for secret in secrets:
            spelled_otherwise = secret in answers or secret[0].isdigit()
            if spelled_otherwise and gives_away(fields[name], secret):
                return None
    return cast(Lesson, lesson.model_validate(fields))


def _parts(answer: str) -> list[str]:
    """Clauses, numbers and names. In a sentence, only several capitals in a row make a name."""
    clauses = [part.strip() for part in re.split(r"[;,]\s|[，；、。]", answer)]
    words = re.findall(r"[^\W\d][\w'-]+", answer)
    if len(words) <= _SHORT_ANSWER_WORDS:
        names = [word for word in words if word[0].isupper() and len(word) > 2]
    else:
        names = re.findall(r"(?<=\w )[A-Z][\w'-]+(?: [A-Z][\w'-]+)+", answer)
    numbers = re.findall(r"(?<![\d.,])\d(?:[\d.,]*\d)?", answer)
    return [p for p in [*(c for c in clauses if len(c) > 2), *names, *numbers] if content_words(p)]


def gives_away(text: str, secret: str) -> bool:
    text = _STEP_NUMBER.sub("_", text.replace(_VARIABLE, "_"))
    telling = _ASSERTION.findall(text) if _EVERYDAY.fullmatch(secret) else [text]
    return any(contains(stretch, secret) for stretch in telling)


def _hide(secret: str, text: str) -> str:
    """A lone name must keep its capital, so that the same everyday word is left alone."""
    letter = rf"[^\W{UNSPACED}]"
    pattern = f"(?<!{letter})" * bool(re.match(letter, secret)) + re.escape(secret)
    pattern += f"(?!{letter})" * bool(re.match(letter, secret[-1]))
    flags = 0 if secret[0].isupper() and " " not in secret else re.I
    spared = [number.span() for number in _STEP_NUMBER.finditer(text)]
    asserted = [assertion.span() for assertion in _ASSERTION.finditer(text)]

    def variable(found: re.Match[str]) -> str:
        def within(spans: list[tuple[int, int]]) -> bool:
            return any(start <= found.start() < end for start, end in spans)

        harmless = within(spared) or (_EVERYDAY.fullmatch(secret) and not within(asserted))
        return found[0] if harmless else _VARIABLE

    return re.sub(pattern, variable, text, flags=flags)
