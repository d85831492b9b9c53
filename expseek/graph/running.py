"""Runs a node for LangGraph: sync or async, with the run's options, metered and traced."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.runtime import get_runtime

from expseek.errors import ExpseekError
from expseek.graph.expectations import as_expected
from expseek.graph.options import given_options, with_options
from expseek.graph.parcels import pack
from expseek.nodes.agent import Agent
from expseek.operations.recording import record, recorded
from expseek.operations.threads import in_thread
from expseek.parallel import on_cancel
from expseek.records import total_usage
from expseek.state import State, Update
from expseek.tools.scope import end_run

Node = Callable[[State, Agent], Update]


class Inline(Runnable[State, Any]):
    """For an edge. LangGraph would give a plain function a thread, and a traced run of its own."""

    def __init__(self, name: str, function: Callable[[State], Any]) -> None:
        self.name, self._function = name, function

    def invoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> Any:
        return self._function(input)

    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> Any:
        return self._function(input)


class _Blocking(Inline):
    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> Any:
        return await in_thread(self._function, input)


def runnable(node: Node, agent: Agent) -> Runnable[State, Update]:
    name = node.__name__

    def run(state: State) -> Update:
        if name != "prepare":  # Until then, the state has no run or that of an earlier turn.
            on_cancel(lambda: end_run(state["run_id"]))
        with given_options() as given:
            return run_with(state, given)

    def run_with(state: State, given: dict[str, Any]) -> Update:
        # A run keeps its options, so that a resume need not give them again.
        kept = {} if name == "prepare" else {**state["run"]["options"], "step": state["stepping"]}
        options, expected = kept | given, given.get("expects")
        optioned = replace(agent, settings=with_options(agent.settings, options))
        if name == "prepare" and expected:
            optioned = as_expected(optioned, expected)
        state = state.copy()
        state["stepping"] = options.get("step", False)
        marks = {"node": name, "stepping": state["stepping"]}
        try:
            update = recorded(agent.traces, state, lambda: node(state, optioned) | marks)
        except ExpseekError as error:
            if name == "act":
                record(agent.traces, state, {"error": str(error)}, total_usage(), 0)
            raise
        if name == "finish" and expected:
            get_runtime().stream_writer(pack(agent, update["run_id"]))
        return update

    return _Blocking(name, run)
