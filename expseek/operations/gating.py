"""Decides on a run's latest step, and has it guided."""

from expseek.guidance.gate import assess
from expseek.operations.coach import Coach
from expseek.records import Step, StopReason
from expseek.settings import Settings
from expseek.state import Progress


def assessed(state: Progress, coach: Coach, step: Step, *, last: bool = False) -> Step:
    """A copy of the step with the gate's decision. `last` says that no step can follow."""
    run, step = state["run"], step.copy()
    steps = [*state["steps"][: step["index"]], step]
    step["gate"] = assess(
        run,
        steps,
        state["bands"],
        coach.settings,
        judge=lambda: coach.guide(run, steps).judge(),
        last=last or limit_reached(state, coach.settings) is not None,
    )
    return step


def fired(step: Step) -> bool:
    return step["gate"] is not None and step["gate"]["fired"]


def advised(state: Progress, coach: Coach) -> Step:
    """A copy of the latest step, with guidance or with a note on why it has none."""
    *earlier, step = state["steps"]
    step = step.copy()
    step["guidance"] = coach.guide(state["run"], [*earlier, step]).advise()
    return step


def limit_reached(state: Progress, settings: Settings) -> StopReason | None:
    usage = state["usage"]
    if usage["input_tokens"] + usage["output_tokens"] >= settings.max_run_tokens:
        return "token_limit"
    return "time_limit" if state["seconds"] >= settings.max_run_seconds else None
