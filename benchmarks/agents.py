"""The same tool loop three ways: stock `create_agent`, with the middleware, and as the graph."""

from typing import Any

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.types import Checkpointer

from benchmarks.rig import require, search
from expseek import Settings, create_graph
from expseek.middleware import ExperienceMiddleware
from tests.support.runs import INPUT


def _chat(settings: Settings, **options: Any) -> ChatOpenAI:
    return ChatOpenAI(model="agent", base_url=settings.base_url, api_key="none", **options)


def stock(settings: Settings) -> Any:
    return create_agent(_chat(settings, logprobs=True, top_logprobs=20), [search])


def unmeasured(settings: Settings, checkpointer: Checkpointer = None) -> Any:
    return create_agent(_chat(settings), [search], checkpointer=checkpointer)


def with_middleware(settings: Settings, checkpointer: Checkpointer = None) -> Any:
    middleware = [ExperienceMiddleware(settings=settings)]
    return create_agent(_chat(settings), [search], middleware=middleware, checkpointer=checkpointer)


def graph_on_own_model(settings: Settings) -> Any:
    return create_graph(settings=settings, tools=[tool(search)], model=_chat(settings))


def graph(settings: Settings, checkpointer: Checkpointer = None) -> Any:
    return create_graph(settings=settings, tools=[tool(search)], checkpointer=checkpointer)


def run(agent: Any, steps: int) -> None:
    result = agent.invoke(INPUT, {"configurable": {"thread_id": "one"}, "recursion_limit": 1000})
    taken = sum(message.type == "ai" for message in result["messages"])
    require(taken == steps, f"the run took {taken} steps, not {steps}")
    require(all(step["entropy"] for step in result.get("steps", [])), "a step has no entropy")
