"""Fits a model's bands again at the end of learning, on its current graded runs in the home."""

from collections.abc import Collection
from contextlib import suppress

from expseek.errors import InputError
from expseek.knowledge import Calibration
from expseek.learning.calibration import calibrate, worth_storing
from expseek.learning.cases import is_scored
from expseek.settings import Settings
from expseek.traces import Trace, TraceStore
from expseek.traces.format import without_tokens


def recalibrate(
    traces: TraceStore, settings: Settings, *, briefed: bool, given: Collection[str]
) -> tuple[list[Calibration], list[Calibration]]:
    """The fits to report, and those to store: the paper's as well, for the `paper` arm."""
    runs = _graded_runs(traces, settings.model, given)
    fits = _fits(runs, settings, briefed)
    decided = worth_storing(fits)
    if decided and settings.method != "paper":
        kinds = {each.kind for each in decided}
        as_published = _fits(runs, settings.changed(method="paper"), briefed)
        decided += worth_storing([each for each in as_published if each.kind in kinds])
    return fits, decided


def _graded_runs(traces: TraceStore, model: str, given: Collection[str]) -> list[Trace]:
    """Grades by `match` pass many wrong answers, so they count only in runs that were `given`."""
    runs = []
    for summary in traces.summaries():
        is_doubtful = summary.graded_by == "match" and summary.run_id not in given
        if summary.correct is None or summary.outdated or is_doubtful:
            continue
        with suppress(InputError):  # `expseek traces list` names a damaged file.
            run = traces.get(summary.run_id)
            if run and is_scored(run) and run["run"]["model"] == model:
                runs.append(without_tokens(run))
    return sorted(runs, key=lambda run: run["run_id"])


def _fits(runs: list[Trace], settings: Settings, briefed: bool) -> list[Calibration]:
    """The briefed runs' fits where they give any, since they are prompted as `ask` will be."""

    def fit(sample: list[Trace]) -> dict[str, Calibration]:
        if all(step["entropy"] is None for run in sample for step in run["steps"]):
            return {}
        return {each.kind: each for each in calibrate(sample, settings)}

    found = fit([run for run in runs if run["run"]["briefing"]]) if briefed else {}
    return list((fit(runs) | {kind: each for kind, each in found.items() if each.usable}).values())
