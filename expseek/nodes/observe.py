"""Runs the step's tool calls, then records the gate's decision on the step with its result."""

import threading
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.types import Command

from expseek.nodes.agent import Agent
from expseek.nodes.entropy_gate import with_gate
from expseek.operations.observing import has_report, observed
from expseek.operations.recording import record_call
from expseek.operations.threads import wait_for
from expseek.parallel import parallel_map
from expseek.records import Step, run_images
from expseek.state import State, Update
from expseek.text import storable
from expseek.tools.scope import RunScope, in_run


def observe(state: State, agent: Agent) -> Update:
    run, (*earlier, step) = state["run"], state["steps"]
    messages = []
    if step["tool_calls"]:
        # They are taken from the message, which a host may have edited with `update_state`.
        calls = next(m for m in reversed(state["messages"]) if isinstance(m, AIMessage)).tool_calls
        step = {**step, "tool_calls": [{"name": c["name"], "arguments": c["args"]} for c in calls]}
        scope = RunScope(state["run_id"], run_images(run, earlier), has_run_code=_ran_code(earlier))
        with in_run(scope):
            if len(calls) > 1 and agent.tools.are_built_in:
                messages = _run_separately(state, agent, calls, scope)
            else:
                messages = _run_tools(state, agent, calls)
        step = observed(step, messages, run, earlier, agent.settings.observation_limit)
        for message in filter(has_report, messages):
            message.artifact = None  # The step keeps it.
    update = {"steps": [with_gate(state, agent, step)], "messages": messages}
    return {**update, "finished_calls": []} if state.get("finished_calls") else update


def _ran_code(steps: list[Step]) -> bool:
    calls = (call for step in steps for call in step["tool_calls"])
    return any(call["name"] == "run_python" and call["arguments"].get("code") for call in calls)


def _run_separately(
    state: State, agent: Agent, calls: list[ToolCall], scope: RunScope
) -> list[ToolMessage]:
    """Side by side, saving each result as it comes, so that a resumed run repeats none."""
    saved = state.get("finished_calls", [])
    finished = {_place(fields["tool_call_id"]): ToolMessage(**fields) for fields in saved}
    for message in filter(has_report, finished.values()):
        scope.has_run_code |= message.name == "run_python"
        for image in message.artifact.get("images", ()):
            scope.name(image)
    saving = threading.Lock()

    def run(call: ToolCall) -> ToolMessage:
        if message := finished.get(_place(call["id"] or "")):
            return message.model_copy(update={"tool_call_id": call["id"]})
        (message,) = _run_tools(
            {**state, "messages": [AIMessage("", tool_calls=[call])]}, agent, [call]
        )
        with saving:
            record_call(agent.traces, state, message)
        return message

    return parallel_map(run, calls, len(calls))


def _place(call_id: str) -> str:
    """The call's number in its step. The rest of its id changes when a run forks."""
    return call_id.rpartition("_")[2]


def _run_tools(state: State, agent: Agent, calls: list[ToolCall]) -> list[ToolMessage]:
    names = [call["name"] for call in calls]
    node = agent.tools.node(names)
    if any(_prefers_async(node.tools_by_name.get(name)) for name in names):
        output = wait_for(node.ainvoke(state))
    else:
        output = node.invoke(state)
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
