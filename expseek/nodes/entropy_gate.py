"""The gate. A node records its decision; the edges only read it, so replays route the same."""

from typing import Literal

from expseek.guidance.gate import assess
from expseek.nodes.agent import Agent
from expseek.records import Bands, Run, Step
from expseek.state import State


def decide(agent: Agent, run: Run, steps: list[Step], bands: Bands, *, last: bool = False) -> None:
    def judge() -> bool | None:
        return agent.guide(run, steps).judge()

    steps[-1]["gate"] = assess(run, steps, bands, agent.settings, judge=judge, last=last)


def after_act(state: State) -> Literal["observe", "answer_refine", "finish"]:
    if state["stop_reason"]:
        return "finish"
    if state["steps"][-1]["kind"] == "process":
        return "observe"
    return "answer_refine" if _fired(state) else "finish"


def after_observe(state: State) -> Literal["guide", "act"]:
    return "guide" if _fired(state) else "act"


def after_refine(state: State) -> Literal["act", "finish"]:
    """Without guidance, the answer already given stands."""
    return "act" if state["steps"][-1]["guidance"] else "finish"


def _fired(state: State) -> bool:
    gate = state["steps"][-1]["gate"]
    return gate is not None and gate["fired"]
