"""Ends a run with its conclusion."""

from expseek.guidance.conclusion import conclude
from expseek.operations.coach import Coach
from expseek.records import Conclusion
from expseek.state import Progress


def end(state: Progress, coach: Coach) -> Conclusion:
    run, stopped = state["run"], state["stop_reason"] or "answer"
    knowledge = coach.knowledge.snapshot(run["revision"])
    conclusion = conclude(run, state["steps"], stopped, coach.settings, knowledge)
    coach.traces.index(state["run_id"])
    return conclusion
