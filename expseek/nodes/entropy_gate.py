"""The gate. A node records its decision; the edges only read it, so replays route the same."""

from typing import Literal

from expseek.nodes.agent import Agent
from expseek.operations.gating import assessed, fired
from expseek.records import Step
from expseek.state import State, Update

Onward = Literal["act", "finish"]
AfterGate = Literal["assess", "guide", "answer_refine", "pause", "act", "finish"]


def with_gate(state: State, agent: Agent, step: Step, *, last: bool = False) -> Step:
    """A judge is left to `assess`, so that the step is saved before another model is called."""
    if agent.settings.trigger == "judge" and not last:
        return step.copy()
    return assessed(state, agent, step, last=last)


def assess(state: State, agent: Agent) -> Update:
    return {"steps": [assessed(state, agent, state["steps"][-1])]}


def after_act(state: State) -> Literal["observe", AfterGate]:
    if state["stop_reason"]:
        return "finish"
    return "observe" if state["steps"][-1]["kind"] == "process" else after_gate(state)


def after_gate(state: State) -> AfterGate:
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
