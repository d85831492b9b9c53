"""Runs a node for LangGraph: sync or async, with the run's options, metered and traced."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace

from langchain_core.runnables import RunnableLambda
from langgraph.runtime import get_runtime

from expseek.errors import ExpseekError
from expseek.graph.expectations import as_expected
from expseek.graph.options import expectations_in, with_options
from expseek.graph.recording import record
from expseek.models.meter import metered
from expseek.nodes.agent import Agent
from expseek.nodes.observe import host_loop
from expseek.state import State, Update

Node = Callable[[State, Agent], Update]

# Nodes mostly wait for servers, and asyncio's own pool would hold runs to a few at a time.
_threads = ThreadPoolExecutor(512, "expseek-node")


def runnable(node: Node, agent: Agent) -> RunnableLambda[State, Update]:
    def run(state: State) -> Update:
        context = get_runtime().context
        own = replace(agent, settings=with_options(agent.settings, context))
        if node.__name__ == "prepare" and (expected := expectations_in(context)):
            own = as_expected(own, expected)
        started = time.perf_counter()
        with metered() as meter:
            try:
                update = node(state, own)
            except ExpseekError as error:
                if node.__name__ == "act":
                    record(agent.traces, state, {"error": str(error)}, meter.usage, 0)
                raise
        seconds = time.perf_counter() - started + meter.replayed_seconds
        return record(agent.traces, state, update, meter.usage, seconds)

    async def run_in_thread(state: State) -> Update:
        loop, context = asyncio.get_running_loop(), copy_context()
        context.run(host_loop.set, loop)
        return await loop.run_in_executor(_threads, context.run, run, state)

    return RunnableLambda(run, run_in_thread, name=node.__name__)
