"""Sends a doubted answer back with guidance, as a new turn."""

from expseek.nodes.agent import Agent
from expseek.nodes.guide import guide
from expseek.state import State, Update


def answer_refine(state: State, agent: Agent) -> Update:
    return guide(state, agent)
