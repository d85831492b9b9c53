"""The graph."""

from typing import Any

from langchain_core.language_models import LanguageModelLike
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer

from expseek.graph.options import RunOptions
from expseek.graph.running import Inline, runnable
from expseek.nodes.act import act
from expseek.nodes.agent import Agent, assemble
from expseek.nodes.answer_refine import answer_refine
from expseek.nodes.entropy_gate import after_act, after_gate, after_guide, after_pause, assess
from expseek.nodes.finish import finish
from expseek.nodes.guide import guide
from expseek.nodes.observe import observe
from expseek.nodes.pause import pause
from expseek.nodes.prepare import prepare
from expseek.nodes.toolbox import Tools
from expseek.settings import MOST_STEPS, Settings
from expseek.state import Input, Output, State, whole_channels

Graph = CompiledStateGraph[State, Any, Any, Output]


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
    if "Shallow" in type(checkpointer).__name__:  # Savers have no other way to say so.
        graph.channels |= whole_channels()
    for node in (prepare, act, observe, assess, guide, answer_refine, pause, finish):
        graph.add_node(node.__name__, runnable(node, agent))
    graph.add_edge(START, "prepare")
    graph.add_edge("prepare", "act")
    for source, edge, targets in (
        ("act", after_act, ["observe", "assess", "answer_refine", "pause", "finish"]),
        ("observe", after_gate, ["assess", "guide", "pause", "act"]),
        ("assess", after_gate, ["guide", "answer_refine", "pause", "act", "finish"]),
        ("guide", after_guide, ["pause", "act"]),
        ("answer_refine", after_guide, ["pause", "act", "finish"]),
        ("pause", after_pause, ["act", "finish"]),
    ):
        graph.add_conditional_edges(source, Inline(edge.__name__, edge), targets)
    graph.add_edge("finish", END)
    compiled = graph.compile(checkpointer, name="expseek")
    return compiled.with_config(recursion_limit=5 * MOST_STEPS + 10)
