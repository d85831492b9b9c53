"""Runs the step's tool calls, then records the gate's decision on the step with its result."""

import asyncio
import json
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.types import Command

from expseek.nodes.agent import Agent
from expseek.nodes.entropy_gate import decide
from expseek.records import Passage, Step, ToolStatus, run_images
from expseek.state import State, Update
from expseek.text import clip, storable
from expseek.tools.passages import best_passages
from expseek.tools.scope import RunScope, in_run

host_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("host_loop", default=None)
"""The event loop of an async caller, which its async-only tools may be bound to."""

_BEST_FIRST: tuple[ToolStatus, ...] = ("ok", "outage", "error", "empty")
_NOTHING = ("", "null", "None", "[]", "{}")


class _Result(NamedTuple):
    text: str
    status: ToolStatus
    passages: Sequence[Passage] = ()
    images: Sequence[str] = ()


def observe(state: State, agent: Agent) -> Update:
    run, (*earlier, step) = state["run"], state["steps"]
    step, messages = step.copy(), []
    if step["tool_calls"]:
        with in_run(RunScope(state["run_id"], run_images(run, earlier))):
            messages = _run_tools(state, agent, step)
        limit = agent.settings.observation_limit
        results = [_result(message, run["question"], limit) for message in messages]
        statuses = [result.status for result in results]
        step["observation"] = "\n\n".join(result.text for result in results)
        step["status"] = min(statuses, key=_BEST_FIRST.index)
        step["outage"] = "outage" in statuses
        step["passages"] = [passage for result in results for passage in result.passages]
        step["images"] = [image for result in results for image in result.images]
    decide(agent, run, [*earlier, step], state["bands"])
    return {"steps": [step], "messages": messages}


def _run_tools(state: State, agent: Agent, step: Step) -> list[ToolMessage]:
    names = [call["name"] for call in step["tool_calls"]]
    node = agent.tools.node(names)
    if not any(_prefers_async(node.tools_by_name.get(name)) for name in names):
        output = node.invoke(state)
    elif loop := host_loop.get():
        output = asyncio.run_coroutine_threadsafe(node.ainvoke(state), loop).result()
    else:
        output = asyncio.run(node.ainvoke(state))
    updates: list[Any] = output if isinstance(output, list) else [output]
    updates = [update.update if isinstance(update, Command) else update for update in updates]
    messages = [message for update in updates for message in update["messages"]]
    for message in messages:
        if isinstance(message.content, str):
            message.content = storable(message.content)
    return [message for message in messages if isinstance(message, ToolMessage)]


def _prefers_async(tool: BaseTool | None) -> bool:
    if isinstance(tool, StructuredTool | Tool):
        return tool.func is None
    return tool is not None and type(tool)._arun is not BaseTool._arun


def _text_of(message: ToolMessage) -> str:
    """Records that happen to have a "type" are data too. Only encoded media are left out."""
    blocks = [message.content] if isinstance(message.content, str) else message.content
    lines = []
    for block in blocks:
        if isinstance(block, str) or block.get("type") == "text":
            lines.append(block if isinstance(block, str) else block.get("text", ""))
        elif not block.keys() & {"base64", "image_url", "source_type"}:
            lines.append(json.dumps(block, ensure_ascii=False, default=str))
    return storable("\n".join(lines)).strip()


def _result(message: ToolMessage, goal: str, limit: int) -> _Result:
    """Our tools report their status and passages; a caller's are read from their output."""
    text, report = _text_of(message), message.artifact
    if isinstance(report, dict) and report.keys() - {"images"} == {"status", "passages"}:
        message.artifact = None  # The step keeps it.
        return _Result(text, **report)
    if message.status == "error":
        return _Result(clip(text, limit), "error")
    if text in _NOTHING:
        return _Result("The tool returned nothing.", "empty")
    parts = [text] if len(text) <= limit else best_passages(text, goal, limit) or [text[:limit]]
    passages = [Passage(source=message.name or "tool", text=part) for part in parts]
    return _Result("\n…\n".join(parts), "ok", passages)
