"""Fits a model's bands again at the end of learning, on all its graded runs in the home."""

from contextlib import suppress

from expseek.errors import InputError
from expseek.knowledge import Calibration
from expseek.learning.calibration import calibrate, worth_storing
from expseek.learning.cases import is_scored
from expseek.learning.sampling import is_calibration_run
from expseek.settings import STEP_KINDS, Settings, StepKind
from expseek.traces import Trace, TraceStore


def recalibrate(
    traces: TraceStore, settings: Settings, *, briefed: bool
) -> tuple[list[Calibration], list[Calibration]]:
    """The fits to report, and those to store: the paper's as well, for the `paper` arm."""
    runs = _graded_runs(traces, settings.model)
    fits = [fit for kind in STEP_KINDS if (fit := _fit(kind, runs, settings, briefed))]
    decided = worth_storing(fits)
    if settings.method != "paper":
        paper = settings.changed(method="paper")
        kinds = [kind for kind in STEP_KINDS if any(each.kind == kind for each in decided)]
        decided += worth_storing([f for kind in kinds if (f := _fit(kind, runs, paper, briefed))])
    return fits, decided


def _graded_runs(traces: TraceStore, model: str) -> list[Trace]:
    runs = []
    for summary in traces.summaries():
        with suppress(InputError):  # `expseek traces list` names a damaged file.
            run = traces.get(summary.run_id) if summary.correct is not None else None
            if run and is_scored(run) and run["run"]["model"] == model:
                runs.append(run)
    return sorted(runs, key=lambda run: run["run_id"])


def _fit(
    kind: StepKind, runs: list[Trace], settings: Settings, briefed: bool
) -> Calibration | None:
    """The briefed runs' band if they give one, since they are prompted as `ask` will be."""
    if kind == "process" and any("wrong_steps" in run for run in runs):
        runs = [run for run in runs if not is_calibration_run(run)]  # These get no verdicts.

    def fit(sample: list[Trace]) -> Calibration | None:
        if all(step["entropy"] is None for run in sample for step in run["steps"]):
            return None
        return next(each for each in calibrate(sample, settings) if each.kind == kind)

    nearest = fit([run for run in runs if run["run"]["briefing"]]) if briefed else None
    return nearest if nearest and nearest.usable else fit(runs)
