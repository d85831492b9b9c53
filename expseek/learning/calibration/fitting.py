"""Turns graded runs into a band for each kind of step, and a confidence for answers."""

from typing import Any

import numpy as np

from expseek.errors import InputError
from expseek.evaluation.metrics import auroc
from expseek.knowledge.records import Calibration
from expseek.learning.calibration.answers import answers_of
from expseek.learning.calibration.confidence import calibrate_confidence
from expseek.learning.calibration.cross_validated import fit_cross_validated
from expseek.learning.calibration.dosing import dosed
from expseek.learning.calibration.fits import Fit
from expseek.learning.calibration.measures import Limits, firing, ks, rates
from expseek.learning.calibration.paper import fit_as_published
from expseek.learning.calibration.samples import Origin, Sample, choose_origin, origins, sample_of
from expseek.learning.calibration.signal_choice import PRIOR_SIGNAL
from expseek.settings import STEP_KINDS, Settings, StepKind
from expseek.traces import Trace

_LEAST_STEPS = 20
_LEAST_IN_A_CLASS = 5
_LEAST_QUESTIONS_IN_A_CLASS = 3
_RATES = ("recall", "false_alarms", "share")
_FIGURES = ("auroc", "auroc_interval", "ks", *_RATES, "slope", "intercept", "threshold")


def calibrate(
    runs: list[Trace],
    settings: Settings,
    *,
    share: float | None = None,
    test: list[Trace] | None = None,
) -> list[Calibration]:
    """Stores nothing. `share` asks for that part of all steps to be guided."""
    if share is not None and not 0 < share < 1:
        raise InputError(f"--share is a part of all steps, such as 0.25, not {share:g}")
    if share is not None and settings.method == "paper":
        raise InputError("the paper's method places its own band: drop --share or --method paper")
    origin = choose_origin(runs, settings)
    if test is not None and origin not in origins(test):
        raise InputError(f"the --test runs have no graded steps with entropy from {origin}")
    process, answer = (_calibrate_kind(runs, origin, kind, settings, share) for kind in STEP_KINDS)
    confidence = []
    if settings.method != "paper":
        answers = answers_of(runs, origin)
        confidence = [calibrate_confidence(answers, origin, answers_of(test or [], origin))]
        answer = dosed(answer, answers, runs) if share is None else answer
    bands = [band if test is None else _tested(band, test, origin) for band in (process, answer)]
    return bands + confidence


def _calibrate_kind(
    runs: list[Trace],
    origin: Origin,
    kind: StepKind,
    settings: Settings,
    share: float | None,
) -> Calibration:
    sample = sample_of(runs, origin, kind)
    as_published = settings.method == "paper"
    signal, band = "mean" if as_published else PRIOR_SIGNAL, None
    report: dict[str, Any] = {**_counts(sample), **dict.fromkeys(_FIGURES)}
    if shortage := _shortage(sample):
        report |= {"verdict": "undecided", "reason": shortage}
    else:
        random = np.random.default_rng(settings.seed or 0)
        if as_published:
            fit = fit_as_published(sample, random)
        else:
            fit = fit_cross_validated(sample, random, share)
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
        method=settings.method,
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
