"""Sends a doubted answer back with guidance, as a new turn."""

from langchain_core.messages import AIMessage

from expseek.nodes.agent import Agent
from expseek.nodes.guide import guide
from expseek.state import State, Update


def answer_refine(state: State, agent: Agent) -> Update:
    update = guide(state, agent)
    if update["messages"]:
        update["messages"].insert(0, AIMessage(state["steps"][-1]["answer"] or "", name="draft"))
    return update
