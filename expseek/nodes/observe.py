"""Runs the step's tool calls, then records the gate's decision on the step with its result."""

import asyncio
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool, Tool
from langgraph.types import Command

from expseek.nodes.agent import Agent
from expseek.nodes.entropy_gate import decide
from expseek.records import Passage, Step, ToolStatus
from expseek.state import State, Update
from expseek.text import clip, storable
from expseek.tools.passages import best_passages

host_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("host_loop", default=None)
"""The event loop of an async caller, which its async-only tools may be bound to."""

_BEST_FIRST: tuple[ToolStatus, ...] = ("ok", "outage", "error", "empty")
_NOTHING = ("", "null", "None", "[]", "{}")


def observe(state: State, agent: Agent) -> Update:
    *earlier, step = state["steps"]
    step = step.copy()
    messages = _run_tools(state, agent, step) if step["tool_calls"] else []
    if messages:
        limit = agent.settings.observation_limit
        results = [_result(message, state["run"]["question"], limit) for message in messages]
        step["observation"] = "\n\n".join(text for text, _, _ in results)
        step["status"] = min((status for _, status, _ in results), key=_BEST_FIRST.index)
        step["passages"] = [passage for _, _, passages in results for passage in passages]
    decide(agent, state["run"], [*earlier, step], state["bands"])
    return {"steps": [step], "messages": messages}


def _run_tools(state: State, agent: Agent, step: Step) -> list[ToolMessage]:
    called = (agent.tools.tools_by_name.get(call["name"]) for call in step["tool_calls"])
    if not any(isinstance(tool, StructuredTool | Tool) and tool.func is None for tool in called):
        output = agent.tools.invoke(state)
    elif loop := host_loop.get():
        output = asyncio.run_coroutine_threadsafe(agent.tools.ainvoke(state), loop).result()
    else:
        output = asyncio.run(agent.tools.ainvoke(state))
    updates: list[Any] = output if isinstance(output, list) else [output]
    updates = [update.update if isinstance(update, Command) else update for update in updates]
    messages = [message for update in updates for message in update["messages"]]
    for message in messages:
        if isinstance(message.content, str):
            message.content = storable(message.content)
    return [message for message in messages if isinstance(message, ToolMessage)]


def _result(message: ToolMessage, goal: str, limit: int) -> tuple[str, ToolStatus, list[Passage]]:
    """Our tools report their status and passages; a caller's are read from their output."""
    text, report = storable(message.text).strip(), message.artifact
    if isinstance(report, dict) and report.keys() == {"status", "passages"}:
        message.artifact = None  # The step keeps it.
        return text, report["status"], report["passages"]
    if message.status == "error":
        return clip(text, limit), "error", []
    if text in _NOTHING:
        return "The tool returned nothing.", "empty", []
    parts = [text] if len(text) <= limit else best_passages(text, goal, limit) or [text[:limit]]
    source = message.name or "tool"
    return "\n…\n".join(parts), "ok", [Passage(source=source, text=part) for part in parts]
