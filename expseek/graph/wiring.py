"""The graph: its nodes, the routers between them, and what happens around each node."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from langchain_core.language_models import LanguageModelLike
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Checkpointer

from expseek.errors import ExpseekError
from expseek.graph.context import RunOptions, given_options, with_options
from expseek.graph.serving import as_expected, pack, with_expected_history
from expseek.nodes import loop
from expseek.parallel import in_thread, on_cancel
from expseek.recording import Change, Cost, costed, record
from expseek.records import fired, total_usage
from expseek.run import Agent, assemble
from expseek.settings import MOST_STEPS, Settings
from expseek.state import Input, Output, State, Update, channels_for
from expseek.toolbox import Tools
from expseek.tools.scope import end_run

Graph = CompiledStateGraph[State, Any, Any, Output]
Node = Callable[[State, Agent], Change]
Onward = Literal["act", "finish"]
AfterGate = Literal["assess", "guide", "answer_refine", "pause", Onward]


def create_graph(
    *,
    model: LanguageModelLike | None = None,
    guide_model: LanguageModelLike | None = None,
    tools: Tools | None = None,
    settings: Settings | None = None,
    checkpointer: Checkpointer = None,
) -> Graph:
    """The guided research agent. It starts no model and writes nothing until it is invoked.

    `model` and `guide_model` are any LangChain chat models, and `tools` replaces search and
    visit. Whatever is left out comes from `settings`, or from the environment.
    """
    return wire(assemble(settings or Settings(), model, guide_model, tools), checkpointer)


def wire(agent: Agent, checkpointer: Checkpointer = None) -> Graph:
    graph = StateGraph(State, RunOptions, input_schema=Input, output_schema=Output)
    graph.add_node("prepare", _Blocking("prepare", partial(_begin, agent)))
    graph.add_edge(START, "prepare")
    graph.add_edge("prepare", "act")
    for name, node, router, targets in (
        ("act", loop.act, after_act, ["observe", "assess", "answer_refine", "pause", "finish"]),
        ("observe", loop.observe, entropy_gate, ["assess", "guide", "pause", "act"]),
        ("assess", loop.assess, entropy_gate, ["guide", "answer_refine", "pause", "act", "finish"]),
        ("guide", loop.guide, after_guide, ["pause", "act"]),
        ("answer_refine", loop.guide, after_guide, ["pause", "act", "finish"]),
        ("pause", loop.pause, after_pause, ["act", "finish"]),
    ):
        graph.add_node(name, _Blocking(name, partial(_go_on, agent, name, node)))
        graph.add_conditional_edges(name, _Inline(router.__name__, router), targets)
    graph.add_node("finish", _Blocking("finish", partial(_go_on, agent, "finish", loop.finish)))
    graph.add_edge("finish", END)
    graph.channels |= channels_for(checkpointer)
    compiled = graph.compile(checkpointer, name="expseek")
    return compiled.with_config(recursion_limit=5 * MOST_STEPS + 10)


def after_act(state: State) -> Literal["observe", AfterGate]:
    if state["stop_reason"]:
        return "finish"
    return "observe" if state["steps"][-1]["kind"] == "process" else entropy_gate(state)


def entropy_gate(state: State) -> AfterGate:
    """Only reads the decision that is recorded with the step, so a replay takes the same route."""
    step = state["steps"][-1]
    if step["gate"] is None:
        return "assess"
    if fired(step):
        return "guide" if step["kind"] == "process" else "answer_refine"
    return after_guide(state)


def after_guide(state: State) -> Literal["pause", Onward]:
    return "pause" if state["stepping"] else after_pause(state)


def after_pause(state: State) -> Onward:
    """Without guidance, an answer stands."""
    step = state["steps"][-1]
    return "act" if step["kind"] == "process" or step["guidance"] else "finish"


def _begin(agent: Agent, state: State) -> Update:
    with given_options() as given:
        agent = with_options(agent, given)
        if expected := given.get("expects"):
            agent = as_expected(agent, expected)
        change, cost = costed(lambda: loop.prepare(state, agent))
    update = record(agent.traces, state, change, cost, "prepare")
    return update | {"stepping": given.get("step", False)}


def _go_on(agent: Agent, name: str, node: Node, state: State) -> Update:
    """Runs a node with the run's options, which it keeps so that a resume need not give them."""
    on_cancel(lambda: end_run(state["run_id"]))
    with given_options() as given:
        agent = with_options(agent, state["run"]["options"] | given)
        agent = with_expected_history(agent, given.get("expects"))
        state = {**state, "stepping": given.get("step", state["stepping"])}
        try:
            change, cost = costed(lambda: node(state, agent))
        except ExpseekError as error:
            record(agent.traces, state, Change(error=str(error)), Cost(total_usage(), 0))
            raise
    update = record(agent.traces, state, change, cost, name)
    update["stepping"] = state["stepping"]
    if change.conclusion and given.get("expects"):
        get_runtime().stream_writer(pack(agent, update["run_id"]))
    return update | ({"finished_calls": []} if state.get("finished_calls") else {})


class _Inline(Runnable[State, Any]):
    """LangGraph would give a plain function a thread, and a traced run of its own."""

    def __init__(self, name: str, function: Callable[[State], Any]) -> None:
        self.name, self._function = name, function

    def invoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> Any:
        return self._function(input)

    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> Any:
        return self._function(input)


class _Blocking(_Inline):
    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> Any:
        return await in_thread(self._function, input)
