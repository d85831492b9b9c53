"""Puts the briefing and guidance into a model request. The agent's messages stay as they are."""

import re
from typing import Any

from langchain.agents.middleware.types import ModelRequest
from langchain_core.messages import AIMessage, AnyMessage, SystemMessage, ToolMessage

from expseek.middleware.state import Tracked
from expseek.prompts import as_text, render
from expseek.protocol.transcript import response_text
from expseek.records import Step

_GUIDANCE_TAG = re.compile(r"<(?=\s*/?\s*guidance\b)", re.I)


def guidance_text(step: Step) -> str:
    """What the graph's agent would hear, less the observation, which this one already has."""
    return response_text({**step, "observation": None, "status": None})


def coached(request: ModelRequest[Any], state: Tracked) -> ModelRequest[Any]:
    briefing = state["run"]["briefing"]
    added = render("middleware")
    if briefing and briefing["text"]:
        added += "\n\n" + render("briefing", notes=as_text(briefing["text"]))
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
