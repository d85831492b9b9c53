"""Reads an agent's own messages as a question, steps and observations."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import TypeAdapter

from expseek.errors import InputError
from expseek.guidance.provenance import leaves
from expseek.guidance.trouble import repeats_advice
from expseek.messages import without_image_data
from expseek.middleware.state import Tracked
from expseek.models.request import Reply
from expseek.prompts import render
from expseek.protocol.parser import parse_step, without_thinking
from expseek.records import Step, ToolCall
from expseek.run import Agent, measured_step
from expseek.text import storable, terms

_MARKUP = re.compile(r"<[|/]?\w+\|?>")


def with_stored_images(messages: Sequence[AnyMessage], agent: Agent) -> list[AnyMessage]:
    """Fetches nothing. Images that cannot be stored are left to the agent alone."""
    offline, stored = agent.settings.changed(web=False), list(messages)
    for position, message in enumerate(messages):
        with suppress(InputError):
            stored[position] = without_image_data(message, agent.images, offline)
    return stored


def reply_message(reply_id: str, messages: Sequence[AnyMessage]) -> AIMessage:
    """As the host left it, which may be not at all."""
    message = next((each for each in reversed(messages) if each.id == reply_id), None)
    return message if isinstance(message, AIMessage) else AIMessage("", id=reply_id)


def as_let_through(reply: Reply, message: AIMessage) -> Reply:
    """With the message's text and calls, and without tokens that spell anything else."""
    calls = [{"name": call["name"], "arguments": call["args"]} for call in message.tool_calls]
    reply = {**reply, "text": storable(message.text), "native_calls": calls}
    let_through = terms(f"{message.text} {json.dumps(calls, ensure_ascii=False, default=str)}")
    if set(terms(_MARKUP.sub(" ", "".join(reply["tokens"])))) <= set(let_through):
        return reply
    return {**reply, "tokens": [], "entropies": None}


def read_step(state: Tracked, reply: Reply, message: AIMessage) -> Step:
    index, structured = len(state["steps"]), state["expseek_structured"].get(str(message.id))
    said = without_thinking(reply["text"]).strip()
    if structured is not None:
        plain = TypeAdapter(Any).dump_python(structured, mode="json", fallback=str)
        values = leaves(plain)  # Field names claim nothing.
        return measured_step(index, reply, answer=storable("; ".join(values)) or "null")
    if message.tool_calls:
        return measured_step(index, reply, thought=said, tool_calls=_calls(message))
    if message.invalid_tool_calls:
        problem = render("invalid_call")
    elif not said:
        problem = render("empty_reply")
    elif repeats_advice(said, state["run"], state["steps"]):
        problem = render("repeated_advice")
    else:
        return measured_step(index, reply, answer=said)
    return measured_step(index, reply, thought=said, status="unreadable", observation=problem)


def schemas(tools: Sequence[Any]) -> list[dict[str, Any]]:
    """As function schemas. A provider's own tool, such as its web search, has only a type."""
    described = (each if isinstance(each, dict) else convert_to_openai_tool(each) for each in tools)
    return [{"name": each.get("type", "tool"), **each.get("function", each)} for each in described]


def results_of(reply_id: str, messages: Sequence[AnyMessage]) -> list[ToolMessage]:
    """The tool messages that follow this message of the model."""
    results: list[ToolMessage] = []
    for message in reversed(messages):
        if message.id == reply_id:
            return results[::-1]
        if isinstance(message, ToolMessage):
            results.append(message)
    return []


def as_it_was_run(step: Step, results: list[ToolMessage], messages: Sequence[AnyMessage]) -> Step:
    """With the calls as they were made, since a reviewer may have edited them."""
    if results:
        calls = _calls(reply_message(step["reply_id"], messages))
        return {**step, "tool_calls": calls or step["tool_calls"], "result_id": results[-1].id}
    missing = ["no tool result was among the messages"] * bool(step["tool_calls"])
    return {**step, "notes": [*step["notes"], *missing]}


def _calls(message: AIMessage) -> list[ToolCall]:
    """One at a time, since the graph's limit on a step's calls does not bind this agent."""
    calls = []
    for call in message.tool_calls:
        read = parse_step("", native_calls=[dict(call)]).calls
        calls += read or [ToolCall(name=storable(call["name"]), arguments={})]
    return calls
