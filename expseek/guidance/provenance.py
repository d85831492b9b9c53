"""Tells what a tool found from what the model put into it, which can be no source."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from expseek.guidance.evidence import figures_in, source_text
from expseek.records import Passage, Run, Step, ToolCall
from expseek.text import terms

CODE_TOOL = "run_python"
_LEAST_STORED_TERMS = 3
_LITERAL = re.compile(r"(?<![\w.])\d+(?:\.\d+)?")
_DIGITS_IN_A_CONSTANT = 2  # As in 7, 60, 100 and 3600.
_WORD = re.compile(r"\w+(?:[.,]\d+)*")


def with_provenance(passage: Passage, step: Step, run: Run, earlier: Sequence[Step]) -> Passage:
    """For the output of code, or of a caller's tool, whose name is the passage's source."""
    name, text = passage["source"], passage["text"]
    calls = [call for call in step["tool_calls"] if call["name"] == name]
    before = [call for past in earlier for call in past["tool_calls"]]
    if name == CODE_TOOL:
        written = _values([call for call in [*before, *calls] if call["name"] == name])
        found = _computed(text, " ".join(_values(calls)), " ".join(written), run, earlier)
        about = ""
    else:
        stored = [value for value in _values(before) if len(terms(value)) >= _LEAST_STORED_TERMS]
        found = _without_echoes(text, [*_values(calls), *stored])
        about = " ".join([name, *_values(calls)])
    passage = passage.copy()
    if found != text:
        passage["found"] = found
    if about:
        passage["about"] = about
    return passage


def _computed(output: str, code: str, all_code: str, run: Run, earlier: Sequence[Step]) -> str:
    """The output's words that no code spelled out, if the code's figures came from a source."""
    read = [source_text(passage) for step in earlier for passage in step["passages"]]
    known = figures_in(" ".join([run["question"], *read]))
    used = set(map(Decimal, _LITERAL.findall(code)))
    invented = [each for each in used - known if not _is_constant(each)]
    builds_on_code = all_code != code and any(read)
    if invented or (used and not used & known and not builds_on_code):
        return ""
    spelled, typed = set(terms(all_code)), figures_in(all_code)

    def unless_typed(word: re.Match[str]) -> str:
        figures = figures_in(word[0]) if word[0][0].isdigit() else set()
        is_typed = figures <= typed if figures else set(terms(word[0])) <= spelled
        return "" if is_typed else word[0]

    return _WORD.sub(unless_typed, output)


def _is_constant(number: Decimal) -> bool:
    return len(number.normalize().as_tuple().digits) <= _DIGITS_IN_A_CONSTANT


def _without_echoes(text: str, arguments: Sequence[str]) -> str:
    """Leaves out each line that an argument holds, and each argument that a line repeats."""
    phrases = [words for argument in arguments if (words := terms(argument))]
    said = [f" {' '.join(words)} " for words in phrases]
    kept = []
    for line in text.split("\n"):
        heard = f" {' '.join(terms(line))} "
        if any(heard in argument for argument in said):
            continue
        for argument, phrase in zip(filter(terms, arguments), said, strict=True):
            if phrase in heard:
                line = _cut(line, argument)
        kept.append(line)
    return "\n".join(kept)


def _cut(line: str, argument: str) -> str:
    """In any case, and with any spacing or quoting between its words."""
    pattern = r"[\W_]+".join(map(re.escape, re.findall(r"[^\W_]+", argument)))
    return re.sub(rf"(?<![a-z\d]){pattern}(?![a-z\d]|[.,]\d)", " ", line, flags=re.I)


def _values(calls: Sequence[ToolCall]) -> list[str]:
    return list(leaves([call["arguments"] for call in calls]))


def leaves(value: Any) -> Iterator[str]:
    """The values in JSON data, without its keys."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None:
        yield str(value)
