"""Adds guidance to the latest step."""

from langchain_core.messages import HumanMessage

from expseek.nodes.agent import Agent
from expseek.nodes.messages import GUIDE_NAME
from expseek.state import State, Update


def guide(state: State, agent: Agent) -> Update:
    *earlier, step = state["steps"]
    step = step.copy()
    guidance = step["guidance"] = agent.guide(state["run"], [*earlier, step]).advise()
    return {
        "steps": [step],
        "messages": [HumanMessage(guidance["text"], name=GUIDE_NAME)] if guidance else [],
    }
