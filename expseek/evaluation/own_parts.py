"""What a user brings to a job in place of the built-in tools and grading."""

from dataclasses import dataclass

from expseek.evaluation.own_metric import Metric, checked_metric
from expseek.toolbox import Tools, checked_tools
from expseek.user_code import load


@dataclass(frozen=True)
class OwnParts:
    tools: Tools | None = None
    metric: Metric | None = None
    agent_stamp: str = ""
    """Of the code that makes a run."""
    metric_stamp: str = ""


def own_parts(tools: Tools | str | None = None, metric: Metric | str | None = None) -> OwnParts:
    """Each is the thing itself, or says where to load it from."""
    loaded_tools, loaded_metric = load(tools, "--tools"), load(metric, "--metric")
    return OwnParts(
        tools=None if tools is None else checked_tools(loaded_tools.value),
        metric=None if metric is None else checked_metric(loaded_metric.value),
        agent_stamp=loaded_tools.stamp,
        metric_stamp=loaded_metric.stamp,
    )
