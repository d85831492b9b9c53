"""Tells what a tool found from what the model put into it, which can be no source."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from expseek.guidance.evidence import figures_in, source_text
from expseek.records import Passage, Run, Step, ToolCall
from expseek.text import UNSPACED, terms

CODE_TOOL = "run_python"
_LEAST_STORED_TERMS = 3
_LITERAL = re.compile(r"(?<![\w.])\d+(?:\.\d+)?")
_ASSIGNED = re.compile(r"\b([A-Za-z_]\w*)\s*=(?!=)")
_INDEXES = {0, 1, 2}
_FOUND_ANYWHERE = set(range(11))
_UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
_WORD = re.compile(rf"[^\W_{UNSPACED}]+(?:[.,]\d+)*")


def with_provenance(passage: Passage, step: Step, run: Run, earlier: Sequence[Step]) -> Passage:
    """For the output of code, or of a caller's tool, whose name is the passage's source."""
    name, text = passage["source"], passage["text"]
    written = _values([call for call in step["tool_calls"] if call["name"] == name])
    before = [call for past in earlier for call in past["tool_calls"]]
    if name == CODE_TOOL:
        earlier_code = _values([call for call in before if call["name"] == name])
        code = "\n".join([*_built_on(earlier_code, written), *written])
        found = _without(text, code) if _computes_from_sources(code, run, earlier) else ""
    else:
        passage = {**passage, "about": " ".join([name, *written])}
        stored = [value for value in _values(before) if _is_given_back(value, text)]
        found = _without(text, " ".join([*written, *stored]))
    return passage if found == text else {**passage, "found": found}


def leaves(value: Any) -> Iterator[str]:
    """The values in JSON data, without its keys."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None:
        yield str(value)


def _values(calls: Sequence[ToolCall]) -> list[str]:
    return list(leaves([call["arguments"] for call in calls]))


def _without(text: str, written: str) -> str:
    """The text's words and figures that the model did not write."""
    spelled, typed = set(terms(written)), figures_in(written)

    def unless_written(word: re.Match[str]) -> str:
        is_figure = word[0][0].isdigit() and word[0][-1].isdigit()
        is_written = figures_in(word[0]) <= typed if is_figure else set(terms(word[0])) <= spelled
        return "" if is_written else word[0]

    for piece in _UNSPACED_RUN.findall(written):
        text = text.replace(piece, " ")
    return _WORD.sub(unless_written, text)


def _built_on(earlier_code: list[str], code: list[str]) -> list[str]:
    """The earlier code whose variables this code may use."""
    used, found = set(re.findall(r"\w+", " ".join(code))), []
    for each in reversed(earlier_code):
        if used.intersection(_ASSIGNED.findall(each)):
            found.append(each)
            used.update(re.findall(r"\w+", each))
    return found


def _computes_from_sources(code: str, run: Run, earlier: Sequence[Step]) -> bool:
    """Whether all of its figures were given, or one was read. The rest may then be constants."""
    asked = figures_in(run["question"])
    read = figures_in(" ".join(source_text(each) for step in earlier for each in step["passages"]))
    used = set(map(Decimal, _LITERAL.findall(code))) - _INDEXES
    return used <= asked | read or bool(used & (read - asked - _FOUND_ANYWHERE))


def _is_given_back(argument: str, text: str) -> bool:
    """As by a tool that stores notes."""
    words = terms(argument)
    return len(words) >= _LEAST_STORED_TERMS and " ".join(words) in " ".join(terms(text))
