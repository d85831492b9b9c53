"""Calls a host's model with our briefing and guidance, and for logprobs where they can be had.

All of that goes into the request alone. The agent's own messages stay as they are.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from uuid import uuid4

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, SystemMessage, ToolMessage
from langchain_openai.chat_models.base import BaseChatOpenAI

from expseek.middleware.state import Tracked
from expseek.models import meter
from expseek.models.model import read_reply
from expseek.models.overhearing import overheard
from expseek.models.plain_logprobs import with_plain_logprobs
from expseek.models.request import Reply, Request
from expseek.prompts import as_text, render
from expseek.protocol.transcript import correction_text, example_text, response_text
from expseek.records import Step, examples_of
from expseek.run import Agent

Handler = Callable[[ModelRequest[Any]], ModelResponse[Any]]

_ASKED_FIELDS = ("logprobs", "top_logprobs", "seed", "temperature")
_GUIDANCE_TAG = re.compile(r"<(?=\s*/?\s*guidance\b)", re.I)


def call_model(
    request: ModelRequest[Any], handler: Handler, agent: Agent, seed: int | None
) -> tuple[ModelResponse[Any], AIMessage, Reply | None]:
    """No reply means that the model failed, and other middleware wrote a notice in its place.

    A job gives a `seed`, and its temperature then holds too.
    """
    model = request.model
    own = getattr(model, "top_logprobs", None) or request.model_settings.get("top_logprobs")

    def call(_: object, fields: dict[str, Any]) -> ModelResponse[Any]:
        asked = {name: fields[name] for name in _ASKED_FIELDS if name in fields}
        if not asked:
            return handler(request.override(model=with_plain_logprobs(model)) if own else request)
        if isinstance(model, BaseChatOpenAI):  # Settings would also reach a fallback model.
            quick = with_plain_logprobs(model) if own or "logprobs" in asked else model
            return handler(request.override(model=quick.model_copy(update=asked)))
        return handler(request.override(model_settings={**request.model_settings, **asked}))

    wanted = Request([], 0, seed=seed, top_logprobs=0 if own else agent.settings.top_logprobs)
    if seed is not None and (temperature := agent.settings.temperature) is not None:
        wanted = replace(wanted, temperature=temperature, overrides_temperature=True)
    with overheard() as endings:
        response, top_logprobs = agent.models.agent.connection.send(wanted, call)
    replies = (each for each in reversed(response.result) if isinstance(each, AIMessage))
    given = next(replies, AIMessage(""))
    if any(endings[-1:]) and not (given.response_metadata or given.tool_calls):
        return response, given, None
    reply = read_reply(given, own or top_logprobs)
    meter.count(reply["usage"])
    metadata = dict(given.response_metadata)
    if top_logprobs and not getattr(model, "logprobs", None):
        metadata.pop("logprobs", None)  # They would swell every checkpoint.
    # A copy, since a LangChain cache may hold the message itself.
    message = given.model_copy(
        update={"id": given.id or str(uuid4()), "response_metadata": metadata}
    )
    response.result = [message if each is given else each for each in response.result]
    return response, message, reply


def guidance_text(step: Step) -> str:
    """What the graph's agent would hear, less the observation, which this one already has."""
    return response_text({**step, "observation": None, "status": None})


def coached(request: ModelRequest[Any], state: Tracked) -> ModelRequest[Any]:
    briefing = state["run"]["briefing"]
    added = render("middleware")
    notes = [briefing["text"] if briefing else "", *map(example_text, examples_of(state["run"]))]
    if shown := "\n\n".join(filter(None, notes)):
        added += "\n\n" + render("briefing", notes=as_text(shown))
    if correction := correction_text(state["run"]):
        added += "\n\n" + correction
    system = request.system_message or SystemMessage("")
    guidance = {
        step["result_id"]: guidance_text(step)
        for step in state["steps"]
        if step["guidance"] and step.get("result_id")
    }
    return request.override(
        system_message=system.model_copy(update={"content": _followed_by(system.content, added)}),
        messages=[_mended(_guided(each, guidance.get(each.id))) for each in request.messages],
    )


def _mended(message: AnyMessage) -> AnyMessage:
    """LangChain answers a garbled call with an error, but some servers refuse its arguments."""
    if not isinstance(message, AIMessage) or not message.invalid_tool_calls:
        return message
    emptied = [
        {"name": call["name"] or "tool", "args": {}, "id": call["id"]}
        for call in message.invalid_tool_calls
        if call["id"]
    ]
    calls = [*message.tool_calls, *emptied]
    return message.model_copy(update={"tool_calls": calls, "invalid_tool_calls": []})


def _guided(message: AnyMessage, guidance: str | None) -> AnyMessage:
    """Guidance rides in the tool result, since some servers refuse a user's turn after one."""
    if not isinstance(message, ToolMessage):
        return message
    content = _escaped(message.content)
    content = _followed_by(content, guidance) if guidance else content
    return (
        message if content == message.content else message.model_copy(update={"content": content})
    )


def _escaped(content: Any) -> Any:
    """Only the guidance tag: the agent's tools may return code, which must arrive unchanged."""
    if isinstance(content, str):
        return _GUIDANCE_TAG.sub("&lt;", content)
    if isinstance(content, list):
        return [_escaped(block) for block in content]
    if isinstance(content, dict):
        return {_escaped(key): _escaped(value) for key, value in content.items()}
    return content


def _followed_by(content: Any, text: str) -> Any:
    if isinstance(content, str):
        return f"{content}\n\n{text}" if content else text
    return [*content, {"type": "text", "text": text}]
