"""Reads a model's reply as a thought and then tool calls or an answer."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

import json_repair

from expseek.records import ToolCall
from expseek.text import storable

MAX_CALLS = 8
_MAX_NESTING = 32

_OPENING = re.compile(r"<(think|thought|tool_call|answer|tool_response)\s*>", re.I)
_ACTION = re.compile(r"<(?:tool_call|answer)\s*>", re.I)
FENCE = re.compile(r"\A\s*```[\w-]*\s*|\s*```\s*\Z")
_JSON_CALL = re.compile(
    r"""\{(?=.*["']name["']\s*:)(?=.*["'](?:arguments|parameters|args)["']\s*:)""", re.S
)
_OTHER_CALL = re.compile(
    r"""</?(?:tool_|function\b|invoke\b)|\A\w+\(\s*(?:\w+\s*=|["'{]).*\)\Z""", re.S
)
_PLACEHOLDERS = {"", "...", "…"}


@dataclass(frozen=True)
class Parsed:
    """At most one of `calls`, `answer` and `problem` is set."""

    thought: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    answer: str | None = None
    problem: str | None = None
    prose: str = ""
    """Whole text outside any tags, which may be meant as the answer."""


def parse_step(
    text: str, *, cut: bool = False, native_calls: list[dict[str, Any]] | None = None
) -> Parsed:
    """`cut` says that the reply hit its length limit, so an unclosed block is incomplete."""
    blocks, outside = _split(text)
    thoughts = [body for tag, body, _ in blocks if tag == "thought"]
    thought = "\n".join(thoughts) if thoughts else FENCE.sub("", outside).strip()
    actions = [block for block in blocks if block[0] in ("tool_call", "answer")]
    if native_calls:
        return _calls(thought, native_calls)
    if cut and (not actions or not actions[-1][2]):
        return Parsed(thought, problem="it was cut off by the length limit, so be briefer")
    # An answer beside a tool call was written before its result, so the call comes first.
    if bodies := [body for tag, body, _ in actions if tag == "tool_call"]:
        return _calls(thought, [_json(body) for body in bodies])
    if actions:
        answer = actions[-1][1]
        if _JSON_CALL.match(FENCE.sub("", answer)) or "<tool_call>" in answer:
            return Parsed(thought, problem="a tool call does not belong in the answer")
        if answer in _PLACEHOLDERS:
            return Parsed(thought, problem="the answer was empty")
        if not actions[-1][2] and any(tag == "thought" and not closed for tag, _, closed in blocks):
            return Parsed(thought, problem="its tags were not closed")
        return Parsed(thought, answer=answer)
    outside = FENCE.sub("", outside).strip()
    if "{" in outside and _JSON_CALL.match(outside, outside.index("{")):
        return _calls("\n".join(thoughts), [_json(outside[outside.index("{") :])])
    prose = "" if _OTHER_CALL.search(outside) else outside
    return Parsed(thought, problem="it had neither a tool call nor an answer", prose=prose)


def without_thinking(reply: str) -> str:
    return re.sub(r"\A.*</think>|<think>.*", "", reply, flags=re.S)


def _split(text: str) -> tuple[list[tuple[str, str, bool]], str]:
    """The (tag, body, closed) blocks in order, and the text between them."""
    before, closing, after = text.partition("</think>")
    if closing and "<think>" not in before and not _OPENING.match(before.lstrip()):
        text = after  # Some chat templates write the opening tag themselves.
    blocks: list[tuple[str, str, bool]] = []
    outside, position = "", 0
    while opening := _OPENING.search(text, position):
        outside += text[position : opening.start()]
        tag, start = opening[1].lower(), opening.end()
        if tag == "tool_response":  # The model is imagining its own tool result.
            return blocks, outside
        after_json = _end_of_json(text, start) if tag == "tool_call" else start
        close = re.compile(rf"</{tag}\s*>", re.I).search(text, after_json)
        if close:
            end, position = close.span()
        else:
            following = None if tag == "think" else _ACTION.search(text, after_json)
            end = position = following.start() if following else len(text)
        body = text[start:end].strip()
        if not close and outside.count("```") % 2:
            body = body.removesuffix("```").strip()
        blocks.append((tag, body, bool(close) or after_json > start))
    return blocks, outside + text[position:]


def _end_of_json(text: str, start: int) -> int:
    """Tags inside a JSON string are not tags."""
    try:
        return json.JSONDecoder().raw_decode(text, len(text) - len(text[start:].lstrip()))[1]
    except (ValueError, RecursionError):
        return start


def _json(text: str) -> Any:
    try:
        return json_repair.loads(FENCE.sub("", text))
    except (ValueError, RecursionError):
        return None


def _calls(thought: str, values: list[Any]) -> Parsed:
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    calls = [call for call in map(_call, items) if call]
    if not calls or len(calls) < len(items):
        return Parsed(thought, problem="the tool call was not JSON with a name and arguments")
    if len(calls) > MAX_CALLS:
        return Parsed(thought, problem=f"it had more than {MAX_CALLS} tool calls")
    return Parsed(thought, calls=calls)


def _call(value: Any) -> ToolCall | None:
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return None
    beside_name = {key: item for key, item in value.items() if key != "name"}
    arguments = value.get("arguments", value.get("parameters", value.get("args", beside_name)))
    if isinstance(arguments, str):
        arguments = _json(arguments) if arguments.strip() else {}
    if not isinstance(arguments, dict):
        return None
    try:
        return ToolCall(name=storable(value["name"]), arguments=_storable_json(arguments))
    except ValueError:
        return None


def _storable_json(value: Any, depth: int = 0) -> Any:
    if depth > _MAX_NESTING:
        raise ValueError("nested too deeply")
    if isinstance(value, dict):
        return {storable(key): _storable_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable_json(item, depth + 1) for item in value]
    if isinstance(value, int | float) and not abs(value) < 2**63:
        return str(value)
    return storable(value) if isinstance(value, str) else value
