"""Runs a node for LangGraph: sync or async, with the run's options, metered and traced."""

from collections.abc import Callable
from dataclasses import replace

from langchain_core.runnables import RunnableLambda
from langgraph.runtime import get_runtime

from expseek.errors import ExpseekError
from expseek.graph.expectations import as_expected
from expseek.graph.options import expectations_in, options_of, with_options
from expseek.nodes.agent import Agent
from expseek.operations.recording import record, recorded
from expseek.operations.threads import in_thread
from expseek.records import total_usage
from expseek.state import State, Update

Node = Callable[[State, Agent], Update]


def runnable(node: Node, agent: Agent) -> RunnableLambda[State, Update]:
    name = node.__name__

    def run(state: State) -> Update:
        # A run keeps its options, so that a resume need not give them again.
        kept = {} if name == "prepare" else {**state["run"]["options"], "step": state["stepping"]}
        context = get_runtime().context
        options = kept | options_of(context)
        optioned = replace(agent, settings=with_options(agent.settings, options))
        if name == "prepare" and (expected := expectations_in(context)):
            optioned = as_expected(optioned, expected)
        state = state.copy()
        state["stepping"] = options.get("step", False)
        marks = {"node": name, "stepping": state["stepping"]}
        try:
            return recorded(agent.traces, state, lambda: node(state, optioned) | marks)
        except ExpseekError as error:
            if name == "act":
                record(agent.traces, state, {"error": str(error)}, total_usage(), 0)
            raise

    async def run_in_thread(state: State) -> Update:
        return await in_thread(run, state)

    return RunnableLambda(run, run_in_thread, name=name)
