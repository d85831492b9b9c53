"""What a user brings to a job in place of the built-in tools, agent and grading."""

from dataclasses import dataclass

from expseek.errors import InputError
from expseek.evaluation.own_agent import HostAgent, OwnAgent
from expseek.evaluation.own_metric import Metric, checked_metric
from expseek.settings import Settings
from expseek.toolbox import Tools, checked_tools
from expseek.user_code import load


@dataclass(frozen=True)
class OwnParts:
    tools: Tools | None = None
    agent: OwnAgent | None = None
    metric: Metric | None = None
    agent_stamp: str = ""
    """Of the code that makes a run."""
    metric_stamp: str = ""

    def settings(self, given: Settings | None) -> Settings:
        if not isinstance(given, Settings | None):
            raise InputError(f"settings: expected Settings(...), not {type(given).__name__}")
        return self.agent.settings(given) if self.agent else given or Settings()


def own_parts(
    tools: Tools | str | None,
    agent: HostAgent | str | None,
    metric: Metric | str | None,
    question: str = "What can you do?",
) -> OwnParts:
    """Each is the thing itself, or says where to load it from. An agent is met on `question`."""
    if tools is not None and agent is not None:
        raise InputError("an agent has its own tools: give --tools or --agent, but not both")
    maker = load(tools, "--tools") if agent is None else load(agent, "--agent")
    grader = load(metric, "--metric")
    own_agent = None if agent is None else OwnAgent(maker.value, question)
    return OwnParts(
        tools=None if tools is None else checked_tools(maker.value),
        agent=own_agent,
        metric=None if metric is None else checked_metric(grader.value),
        agent_stamp=maker.stamp + (own_agent.stamp() if own_agent else ""),
        metric_stamp=grader.stamp,
    )
