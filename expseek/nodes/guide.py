"""Adds guidance to the latest step."""

from langchain_core.messages import HumanMessage

from expseek.nodes.agent import Agent
from expseek.state import State, Update

GUIDE_NAME = "expseek_guide"


def guide(state: State, agent: Agent) -> Update:
    step = state["steps"][-1]
    consulted = agent.guide(state["run"], state["steps"])
    guidance = consulted.advise()
    return {
        "steps": [{**step, "guidance": guidance, "notes": step["notes"] + consulted.notes}],
        "messages": [HumanMessage(guidance["text"], name=GUIDE_NAME)] if guidance else [],
    }
