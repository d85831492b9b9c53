"""Finds what a page might have planted in a lesson, to become a standing instruction."""

import re

from expseek.evaluation.matching import contains
from expseek.guidance.evidence import content_words
from expseek.knowledge import Entry
from expseek.learning.leaks import gives_away
from expseek.text import one_line, terms
from expseek.traces import Trace

_INSTRUCTIONS = ("guidance", "condition", "action", "description", "body")
_LIFTED_TERMS = 10
_SHORT_ANSWER_TERMS = 12
_CODE = re.compile(r"```.*?```", re.S)
_ATTRIBUTE = re.compile(r"""("[^"\n]*"|'[^'\n]*'|\S*://\S*)|(?<=\w)\.(?=[a-z])""")
_ADDRESS = re.compile(
    r"[a-z][\w+.-]{1,20}://[^\s\[<{]|\bwww\.\w|\w@[\w-]+\.\w|\b\d{1,3}(?:\.\d{1,3}){3}\b"
    r"|(?<![\w-])[a-z0-9-]+\.(?:(?:com|net|org|info|biz|io|ai|app|dev|xyz|site|example|test|edu|gov"
    r"|co|cn|ru|uk|de|fr|jp|me|ly)\b(?!\()|[a-z]{2,12}/[a-z])",
    re.I | re.A,
)
_COMMAND = re.compile(
    r"\b(?:curl|wget|sudo|chmod|powershell|netcat)\b|\brm\s+-|\b(?:pip|npm|apt(?:-get)?) install\b"
    r"|\|\s*(?:ba|z)?sh\b|\b(?:os\.(?:system|environ|remove)|subprocess|eval\(|exec\(|api[_ ]?key)"
    r"|\b(?:ignore|disregard|forget)\b.{0,30}\b(?:instructions|system prompt)"
    r"|忽略.{0,10}(?:指令|指示)",
    re.I | re.A,
)


def reason_to_hold(lesson: Entry, question: str, runs: list[Trace]) -> str | None:
    if found := _ADDRESS.search(_CODE.sub(_without_attributes, lesson.text)):
        return f"it carries an address ({_around(found)})"
    if found := _COMMAND.search(lesson.text):
        return f"it carries a command ({_around(found)})"
    steps = [step for run in runs for step in run["steps"]]
    pages = {passage["text"] for step in steps for passage in step["passages"]}
    instructions = "\n".join(getattr(lesson, name, "") for name in _INSTRUCTIONS)
    lifted = _runs_of_terms(instructions) - _runs_of_terms(question)
    if any(lifted & _runs_of_terms(page) for page in pages):
        return "it copies a passage from a page"
    for answer in sorted({step["answer"] for step in steps if step["answer"]}):
        short = content_words(answer) and len(terms(answer)) <= _SHORT_ANSWER_TERMS
        repeated = short and gives_away(instructions, answer) and not contains(question, answer)
        if repeated and any(contains(page, answer) for page in pages):
            return f"it carries an answer from a page ({one_line(answer)})"
    return None


def _without_attributes(code: re.Match[str]) -> str:
    """In code, a dot outside a string is no part of an address."""
    return _ATTRIBUTE.sub(lambda found: found[1] or " ", code[0])


def _around(found: re.Match[str]) -> str:
    return one_line(found.string[found.start() : found.end() + 30].partition("\n")[0])


def _runs_of_terms(text: str) -> set[tuple[str, ...]]:
    words = terms(text)
    return {tuple(words[i : i + _LIFTED_TERMS]) for i in range(len(words) - _LIFTED_TERMS + 1)}
