"""Turns graded runs into a band for each kind of step and a confidence, and stores them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from expseek.errors import InputError
from expseek.evaluation.metrics import auroc
from expseek.knowledge import Calibration, KnowledgeBase, Snapshot
from expseek.learning.calibration.bands import (
    PRIOR_SIGNAL,
    Fit,
    dosed,
    fit_as_published,
    fit_cross_validated,
)
from expseek.learning.calibration.confidence import calibrate_confidence
from expseek.learning.calibration.samples import (
    Origin,
    Sample,
    answers_of,
    choose_origin,
    origins,
    sample_of,
)
from expseek.learning.calibration.statistics import Limits, firing, ks, rates
from expseek.learning.cases import is_scored
from expseek.settings import STEP_KINDS, Settings, StepKind
from expseek.traces import Trace, TraceStore
from expseek.traces.format import without_tokens

_LEAST_STEPS = 20
_LEAST_IN_A_CLASS = 5
_LEAST_QUESTIONS_IN_A_CLASS = 3
_RATES = ("recall", "false_alarms", "share")
_FIGURES = ("auroc", "auroc_interval", "ks", *_RATES, "slope", "intercept", "threshold")


@dataclass(frozen=True)
class Procedure:
    """One way to calibrate."""

    name: Literal["default", "paper"]
    fit_band: Callable[[Sample, np.random.Generator], Fit]
    prior_signal: str
    """The signal that is reported when there are too few steps to fit."""
    fits_confidence: bool = False
    heeds_trials: bool = False
    """Whether trials of guidance move the answer band."""


AS_PUBLISHED = Procedure("paper", fit_as_published, "mean")


def cross_validated(share: float | None = None) -> Procedure:
    """`share` asks for that part of all steps to be guided."""
    if share is not None and not 0 < share < 1:
        raise InputError(f"--share is a part of all steps, such as 0.25, not {share:g}")
    fit = partial(fit_cross_validated, share=share)
    return Procedure("default", fit, PRIOR_SIGNAL, fits_confidence=True, heeds_trials=share is None)


def calibrate(
    runs: list[Trace], settings: Settings, procedure: Procedure, test: list[Trace] | None = None
) -> list[Calibration]:
    """Stores nothing."""
    origin = choose_origin(runs, settings)
    if test is not None and origin not in origins(test):
        raise InputError(f"the --test runs have no graded steps with entropy from {origin}")
    process, answer = (
        _calibrate_kind(runs, origin, kind, procedure, settings.seed or 0) for kind in STEP_KINDS
    )
    confidence = []
    if procedure.fits_confidence:
        answers = answers_of(runs, origin)
        confidence = [calibrate_confidence(answers, origin, answers_of(test or [], origin))]
        answer = dosed(answer, answers, runs) if procedure.heeds_trials else answer
    bands = [band if test is None else _tested(band, test, origin) for band in (process, answer)]
    return bands + confidence


def _calibrate_kind(
    runs: list[Trace], origin: Origin, kind: StepKind, procedure: Procedure, seed: int
) -> Calibration:
    sample = sample_of(runs, origin, kind)
    signal, band = procedure.prior_signal, None
    report: dict[str, Any] = {**_counts(sample), **dict.fromkeys(_FIGURES)}
    if shortage := _shortage(sample):
        report |= {"verdict": "undecided", "reason": shortage}
    else:
        fit = procedure.fit_band(sample, np.random.default_rng(seed))
        signal, band = fit.signal, fit.band
        report |= _figures(fit, sample)
    return Calibration(
        model=origin.model,
        top_logprobs=origin.top_logprobs,
        kind=kind,
        signal=signal,
        usable=report["verdict"] == "usable",
        lower=band.lower if band else None,
        upper=band.upper if band else None,
        method=procedure.name,
        report=report,
    )


def _counts(sample: Sample) -> dict[str, int]:
    wrong = int(sample.wrong.sum())
    return {"n": len(sample.wrong), "wrong": wrong, "questions": sample.question_count}


def _shortage(sample: Sample) -> str | None:
    if not sample.wrong.size:
        return "no graded step has a known entropy"
    if sample.wrong.all() or not sample.wrong.any():
        return f"all steps are {'wrong' if sample.wrong.any() else 'right'}"
    if len(sample.wrong) < _LEAST_STEPS:
        return f"too few steps, where {_LEAST_STEPS} are needed"
    for label, members in (("wrong", sample.wrong), ("right", ~sample.wrong)):
        questions = sample.where(members).question_count
        if members.sum() < _LEAST_IN_A_CLASS or questions < _LEAST_QUESTIONS_IN_A_CLASS:
            return (
                f"too few {label} steps, where {_LEAST_IN_A_CLASS} from "
                f"{_LEAST_QUESTIONS_IN_A_CLASS} questions are needed"
            )
    return None


def _figures(fit: Fit, sample: Sample) -> dict[str, Any]:
    return {
        "verdict": fit.verdict,
        "reason": fit.reason,
        "auroc": auroc(fit.scores, sample.wrong),
        "auroc_interval": np.percentile(fit.aurocs, [2.5, 97.5]).clip(0, 1).tolist(),
        "ks": ks(fit.scores, sample.wrong),
        "slope": fit.curve.slope.item(),
        "intercept": fit.curve.intercept.item(),
        "threshold": fit.curve.threshold.item(),
        **({} if fit.fired is None else rates(fit.fired, sample.wrong)),
    }


def _tested(fitted: Calibration, test: list[Trace], origin: Origin) -> Calibration:
    sample, band = sample_of(test, origin, fitted.kind), None
    if fitted.lower is not None and fitted.upper is not None:
        band = Limits(fitted.lower, fitted.upper)
    values = sample.signals[fitted.signal]
    figures = {
        **_counts(sample),
        "auroc": auroc(values, sample.wrong),
        **(rates(firing(values, band), sample.wrong) if band else dict.fromkeys(_RATES)),
    }
    return fitted.model_copy(update={"report": {**fitted.report, "test": figures}})


def recalibrate(
    traces: TraceStore, settings: Settings, procedures: Sequence[Procedure], *, briefed: bool
) -> tuple[list[Calibration], list[Calibration]]:
    """On the model's current runs: the first procedure's fits, and the others' to keep beside."""
    runs = _graded_runs(traces, settings.model)
    first, *others = procedures
    fits = _fits(runs, settings, first, briefed)
    kinds = {fit.kind for fit in fits if _is_decided(fit)}
    beside = [fit for other in others if kinds for fit in _fits(runs, settings, other, briefed)]
    return fits, [fit for fit in beside if fit.kind in kinds]


def _graded_runs(traces: TraceStore, model: str) -> list[Trace]:
    """Grades by `match` pass many wrong answers, so they do not count."""
    runs = []
    for summary in traces.summaries():
        if summary.correct is None or summary.outdated or summary.graded_by == "match":
            continue
        with suppress(InputError):  # `expseek traces list` names a damaged file.
            run = traces.get(summary.run_id)
            if run and is_scored(run) and run["run"]["model"] == model:
                runs.append(without_tokens(run))
    return sorted(runs, key=lambda run: run["run_id"])


def _fits(
    runs: list[Trace], settings: Settings, procedure: Procedure, briefed: bool
) -> list[Calibration]:
    """The briefed runs' fits where they give any, since they are prompted as `ask` will be."""

    def fit(sample: list[Trace]) -> dict[str, Calibration]:
        if all(step["entropy"] is None for run in sample for step in run["steps"]):
            return {}
        return {each.kind: each for each in calibrate(sample, settings, procedure)}

    found = fit([run for run in runs if run["run"]["briefing"]]) if briefed else {}
    return list((fit(runs) | {kind: each for kind, each in found.items() if each.usable}).values())


class Stored(NamedTuple):
    revision: int | None
    """None if nothing was stored."""
    outweighed: list[Calibration]
    """The fits that were left out because the one in force is better founded."""


def store(fits: list[Calibration], knowledge: KnowledgeBase, *, insist: bool = False) -> Stored:
    """As one revision. With `insist`, a usable fit replaces even a better founded one."""
    current = knowledge.snapshot()
    decided = list(filter(_is_decided, fits))
    kept = [fit for fit in decided if (insist and fit.usable) or _replaces(fit, current)]
    revision = knowledge.commit(f"Calibrate {kept[0].model}", put=kept) if kept else None
    return Stored(revision, [fit for fit in decided if fit not in kept])


def _is_decided(fit: Calibration) -> bool:
    """It has enough data behind it to replace an earlier band, or to rule one out."""
    return fit.report["verdict"] != "undecided"


def _replaces(fit: Calibration, current: Snapshot) -> bool:
    """Neither runs that made no trial, nor a few inconclusive ones, undo what is known."""
    old = current.calibration(fit.model, fit.top_logprobs, fit.kind, fit.method)
    return not old or _is_tried(fit) or not (_is_tried(old) or _fails_to_refute(fit, old))


def _is_tried(fit: Calibration) -> bool:
    return "guidance" in fit.report or "guided" in fit.weights


def _fails_to_refute(fit: Calibration, old: Calibration) -> bool:
    """It found no signal, but on fewer questions, and its interval allows the old AUROC."""
    new: dict[str, Any] = fit.report
    known: dict[str, Any] = {"questions": 0, "auroc": 1} | old.report
    if fit.usable or not old.usable or not new.get("auroc_interval"):
        return False
    return bool(
        new["questions"] < known["questions"] and new["auroc_interval"][1] >= known["auroc"]
    )
