"""Reads an agent's own messages as a question, steps and observations."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from pydantic_core import to_jsonable_python

from expseek.errors import InputError
from expseek.models.request import Reply
from expseek.operations.coach import Coach
from expseek.operations.measuring import measured_step
from expseek.operations.messages import without_image_data
from expseek.operations.observing import observed
from expseek.protocol.parser import parse_step, without_thinking
from expseek.records import Run, Step, ToolCall
from expseek.settings import Settings
from expseek.text import storable

# The agent reads its results whole, so its answer must be checked against as much of them.
_OBSERVATION_CHARS = 50_000


def with_stored_images(messages: Sequence[AnyMessage], coach: Coach) -> list[AnyMessage]:
    """Fetches nothing. Images that cannot be stored are left to the agent alone."""
    offline, stored = coach.settings.changed(web=False), list(messages)
    for position, message in enumerate(messages):
        with suppress(InputError):
            stored[position] = without_image_data(message, coach.images, offline)
    return stored


def read_step(index: int, reply: Reply, message: AIMessage, structured: Any) -> Step:
    said = without_thinking(reply["text"]).strip()
    if structured is not None:
        values = _values(to_jsonable_python(structured, fallback=str))
        return measured_step(index, reply, answer=storable("; ".join(values)) or "null")
    if message.tool_calls:
        return measured_step(index, reply, thought=said, tool_calls=_calls(message))
    if said and not message.invalid_tool_calls:
        return measured_step(index, reply, answer=said)
    problem = "The reply had neither a valid tool call nor an answer."
    return measured_step(index, reply, thought=said, status="unreadable", observation=problem)


def results_of(reply_id: str, messages: Sequence[AnyMessage]) -> list[ToolMessage]:
    """The tool messages that follow this message of the model."""
    results: list[ToolMessage] = []
    for message in reversed(messages):
        if message.id == reply_id:
            return results[::-1]
        if isinstance(message, ToolMessage):
            results.append(message)
    return []


def with_results(step: Step, messages: Sequence[AnyMessage], run: Run, settings: Settings) -> Step:
    """With the calls as they were made, since a reviewer may have edited them."""
    results = results_of(reply_id := step["reply_id"], messages)
    if not results:
        return {**step, "notes": [*step["notes"], "no tool result was among the messages"]}
    reply = next(message for message in reversed(messages) if message.id == reply_id)
    if isinstance(reply, AIMessage):
        step = {**step, "tool_calls": _calls(reply) or step["tool_calls"]}
    limit = settings.observation_chars or _OBSERVATION_CHARS
    return observed(step, results, run["question"], limit)


def _calls(message: AIMessage) -> list[ToolCall]:
    """One at a time, since the graph's limit on a step's calls does not bind this agent."""
    calls = []
    for call in message.tool_calls:
        read = parse_step("", native_calls=[dict(call)]).calls
        calls += read or [ToolCall(name=storable(call["name"]), arguments={})]
    return calls


def _values(value: Any) -> Iterator[str]:
    """A schema's field names are no part of what the answer claims."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    elif value is not None:
        yield str(value)
