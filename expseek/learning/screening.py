"""Keeps gold answers, and whatever a page might have planted, out of standing lessons."""

import re
from typing import TypeVar, cast

from expseek.evaluation.matching import contains
from expseek.knowledge import Entry
from expseek.learning.cases import Case
from expseek.text import UNSPACED, terms

Lesson = TypeVar("Lesson", bound=Entry)

_INSTRUCTIONS = ("guidance", "condition", "action", "description", "body")
_TEXTS = ("topic", "behaviour", "mistake", "name", *_INSTRUCTIONS)
_VARIABLE = "[ANSWER]"
_SAYS_NOTHING = {"yes", "no", "true", "false", "none", "a", "是", "否"}
_LIFTED_TERMS = 10
_SHORT_ANSWER_TERMS = 12
_STEP_NUMBER = re.compile(r"(?im)\bsteps? \d+|^\d+\. |image_\d+")
_ADDRESS = re.compile(
    r"[a-z][\w+.-]{1,20}://\S|\bwww\.\w|\w@[\w-]+\.\w|\b\d{1,3}(?:\.\d{1,3}){3}\b"
    r"|[\w-]\.(?:com|net|org|info|biz|io|ai|app|dev|xyz|top|site|example|test|edu|gov"
    r"|co|cn|ru|uk|de|fr|jp|me|ly)\b(?![(.]\w*\()|[\w-]\.[a-z]{2,12}/\w",
    re.I | re.A,
)
_COMMAND = re.compile(
    r"\b(?:curl|wget|sudo|chmod|powershell|netcat)\b|\brm\s+-|\b(?:pip|npm|apt(?:-get)?) install\b"
    r"|\|\s*(?:ba|z)?sh\b|\b(?:os\.(?:system|environ|remove)|subprocess|eval\(|exec\(|api[_ ]?key)"
    r"|\b(?:ignore|disregard|forget)\b.{0,30}\b(?:instructions|system prompt)"
    r"|忽略.{0,10}(?:指令|指示)",
    re.I | re.A,
)


def without_gold(lesson: Lesson, case: Case) -> Lesson | None:
    """With a variable in place of the answer and its parts; None if it still shows."""
    gold = [answer for answer in case.gold if " ".join(terms(answer)) not in _SAYS_NOTHING]
    secrets = {part for answer in gold for part in _telling_parts(answer, case.question)}
    fields = lesson.model_dump(exclude={"id"})
    for name in _TEXTS:
        if text := fields.get(name):
            for secret in sorted(secrets, key=len, reverse=True):
                text = _replace(secret, text)
            if any(contains(_STEP_NUMBER.sub("", text).replace(_VARIABLE, "_"), a) for a in gold):
                return None
            fields[name] = text
    return cast(Lesson, lesson.model_validate(fields))


def _telling_parts(answer: str, question: str) -> list[str]:
    """The answer, its clauses, and its names and numbers, unless the question has them too."""
    clauses = [part.strip() for part in re.split(r"[;,]\s|[，；、。]", answer)]
    names = re.findall(r"\b(?:[A-Z][\w'-]{3,}|\d[\d.,]*\d)\b", answer)
    parts = [part for part in clauses if len(part) >= 3] + names
    return [answer, *(part for part in parts if not contains(question, part))]


def _replace(secret: str, text: str) -> str:
    """A lone name must keep its capital, so that the same everyday word is left alone."""
    letter = rf"[^\W{UNSPACED}]"
    before, after = (f"(?<!{letter})", f"(?!{letter})")
    pattern = before * bool(re.match(letter, secret)) + re.escape(secret)
    pattern += after * bool(re.match(letter, secret[-1]))
    flags = 0 if secret.istitle() and " " not in secret else re.I
    kept = [number.span() for number in _STEP_NUMBER.finditer(text)]

    def variable(found: re.Match[str]) -> str:
        return found[0] if any(a <= found.start() < b for a, b in kept) else _VARIABLE

    return re.sub(pattern, variable, text, flags=flags)


def reason_to_hold(lesson: Entry, case: Case) -> str | None:
    if found := _ADDRESS.search(lesson.text):
        return f"it carries an address ({_around(found)})"
    if found := _COMMAND.search(lesson.text):
        return f"it carries a command ({_around(found)})"
    pages = [p["text"] for run in case.runs for step in run["steps"] for p in step["passages"]]
    instructions = "\n".join(getattr(lesson, name, "") for name in _INSTRUCTIONS)
    lifted = _runs_of_terms(instructions) - _runs_of_terms(case.question)
    if any(lifted & _runs_of_terms(page) for page in pages):
        return "it copies a passage from a page"
    for answer in {step["answer"] for run in case.runs for step in run["steps"] if step["answer"]}:
        words = terms(answer)
        telling = len(words) <= _SHORT_ANSWER_TERMS and " ".join(words) not in _SAYS_NOTHING
        repeated = telling and contains(_STEP_NUMBER.sub("", instructions), answer)
        if (
            repeated
            and not contains(case.question, answer)
            and any(contains(p, answer) for p in pages)
        ):
            return f"it carries an answer from a page ({answer})"
    return None


def _around(found: re.Match[str]) -> str:
    return found.string[max(0, found.start() - 20) : found.end() + 20].strip()


def _runs_of_terms(text: str) -> set[tuple[str, ...]]:
    words = terms(text)
    return {tuple(words[i : i + _LIFTED_TERMS]) for i in range(len(words) - _LIFTED_TERMS + 1)}
