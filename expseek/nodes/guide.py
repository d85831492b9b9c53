"""Adds guidance to the latest step."""

from expseek.nodes.agent import Agent
from expseek.nodes.messages import guidance_messages
from expseek.operations.gating import advised
from expseek.state import State, Update


def guide(state: State, agent: Agent) -> Update:
    """Guidance that a person may still change becomes a message only after the pause."""
    step = advised(state, agent)
    return {"steps": [step], "messages": [] if state["stepping"] else guidance_messages(step)}
