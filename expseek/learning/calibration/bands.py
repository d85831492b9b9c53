"""Places a band: as the paper does, by cross-validation, or by what guidance was seen to do."""

from typing import Any, Literal, NamedTuple

import numpy as np

from expseek.evaluation.metrics import auroc, share_below
from expseek.knowledge import Calibration
from expseek.learning.calibration.samples import Answer, Floats, Mask, Sample
from expseek.learning.calibration.statistics import (
    Curves,
    Limits,
    balanced,
    by_question,
    firing,
    fit_curves,
    rates,
    resampled_aurocs,
    within_classes,
)
from expseek.traces import Trace, answer_grades

RESAMPLES = 1000

Verdict = Literal["usable", "weak", "undecided"]
"""`undecided` means that there is too little data to tell."""

_MOST_FALLING_CURVES = 0.1

_LEAST_AUROC = 0.6
_SIGNIFICANCE = 0.05
_FOLDS = 5

# A few uncertain tokens vanish in the mean of a long step; in a short one the two nearly agree.
PRIOR_SIGNAL = "peaks"

# The best of several signals on a few dozen questions is mostly luck, so a rival must be clear.
_LEAST_GAIN = 0.03
_STANDARD_ERRORS = 2.5

_MOST_FALSE_ALARMS = 0.35  # Leaves room for new runs to differ and still stay under 40%.
_AMPLE_RECALL = 0.8
_THRESHOLD_RESAMPLES = 200
_MIDDLE = (20, 80)  # A wider band guides at random where the signal could have decided.
_HALF_WIDTH_IN_STEPS = 0.1
_NARROWEST = 1e-6

_SHARES = (0.25, 0.5, 0.75)
_EVERY_ANSWER = Limits(0.0, 0.0)
LEAST_TRIALS = 20
_LEAST_CHANGES = 5
_PRICE = 0.02  # Guiding 50 more answers must fix one more.


class Fit(NamedTuple):
    """What is found for one kind of step."""

    signal: str
    verdict: Verdict
    reason: str
    curve: Curves
    band: Limits | None
    scores: Floats
    """For each step, what the reported AUROC and KS are measured on."""
    aurocs: Floats
    """That AUROC in resamples of the questions."""
    fired: Floats | None
    """For each step, the firing probability that recall and false alarms are measured on."""


def fit_as_published(sample: Sample, random: np.random.Generator) -> Fit:
    """The middle 95% of an unweighted logistic threshold on mean entropy."""
    values, wrong = sample.signals["mean"], sample.wrong
    batches = [
        fit_curves(values, wrong, drawn) for drawn in within_classes(wrong, RESAMPLES, random)
    ]
    curves = Curves(*np.concatenate(batches, axis=1))
    band = Limits(*np.percentile(curves.threshold, [2.5, 97.5]).tolist())
    verdict: Verdict = "usable"
    reason = "the paper's fit"
    if not np.ptp(values) or (curves.slope <= 0).mean() > _MOST_FALLING_CURVES:
        verdict, reason = "weak", "the fitted curve does not reliably rise with entropy"
    elif band.lower < values.min() and values.max() < band.upper:
        verdict, reason = "weak", "the band is wider than all the entropies seen"
    return Fit(
        signal="mean",
        verdict=verdict,
        reason=reason,
        curve=fit_curves(values, wrong, np.ones((1, len(values)))),
        band=band,
        scores=values,
        aurocs=resampled_aurocs(values, sample, RESAMPLES, random),
        fired=firing(values, band),
    )


def fit_cross_validated(sample: Sample, random: np.random.Generator, share: float | None) -> Fit:
    """Its figures come from questions that the signal and band did not see."""
    scores, fired = np.empty((2, len(sample.wrong)))
    for held_out in _folds(sample, random):
        signal, band = _fit(sample.where(~held_out), random, share)
        values = sample.signals[signal]
        # Ranks put folds that chose different signals on one scale, and need no labels.
        scores[held_out] = share_below(values[held_out], values)
        fired[held_out] = firing(values[held_out], band)
    aurocs = resampled_aurocs(scores, sample, RESAMPLES, random)
    verdict, reason = _judge(auroc(scores, sample.wrong) or 0, aurocs)
    signal, band = _fit(sample, random, share)
    weights = balanced(np.ones((1, len(scores))), sample.wrong)
    return Fit(
        signal=signal,
        verdict=verdict,
        reason=reason,
        curve=fit_curves(sample.signals[signal], sample.wrong, weights),
        band=band if verdict == "usable" else None,
        scores=scores,
        aurocs=aurocs,
        fired=fired if verdict == "usable" else None,
    )


def _fit(sample: Sample, random: np.random.Generator, share: float | None) -> tuple[str, Limits]:
    signal = _choose_signal(sample)
    values = sample.signals[signal]
    band = (
        _balanced_band(values, sample, random) if share is None else _band_for_share(values, share)
    )
    return signal, band


def _folds(sample: Sample, random: np.random.Generator) -> list[Mask]:
    """Deals out the questions in order of failure rate, so that every fit sees both classes."""
    failure_rate = np.bincount(sample.questions, sample.wrong) / np.bincount(sample.questions)
    order = np.lexsort((random.random(sample.question_count), failure_rate))
    fold = np.argsort(order)[sample.questions] % _FOLDS
    return [fold == number for number in np.unique(fold)]


def _judge(measured: float, resampled: Floats) -> tuple[Verdict, str]:
    if measured < _LEAST_AUROC:
        return "weak", f"a band needs an AUROC of {_LEAST_AUROC:.2f}"
    if np.quantile(resampled, _SIGNIFICANCE) <= 0.5:
        return "undecided", "on so few questions this AUROC could be chance"
    return "usable", "entropy tells wrong steps from right ones"


def _choose_signal(sample: Sample) -> str:
    prior = _placements(sample, PRIOR_SIGNAL)
    gains = {PRIOR_SIGNAL: 0.0}
    for name in sample.signals:
        differences = _placements(sample, name) - prior
        gain = float(differences[sample.wrong].mean())
        if gain >= max(_LEAST_GAIN, _STANDARD_ERRORS * _standard_error(differences - gain, sample)):
            gains[name] = gain
    return max(gains, key=gains.__getitem__)


def _placements(sample: Sample, signal: str) -> Floats:
    """The share of the other class that each step is rightly ordered against.

    The mean over either class is the AUROC.
    """
    values, wrong = sample.signals[signal], sample.wrong
    return np.where(
        wrong, share_below(values, values[~wrong]), 1 - share_below(values, values[wrong])
    )


def _standard_error(deviations: Floats, sample: Sample) -> float:
    """DeLong's estimate, with the steps of a question taken together."""
    class_size = np.where(sample.wrong, sample.wrong.sum(), (~sample.wrong).sum())
    by_question = np.bincount(sample.questions, deviations / class_size)
    return float(np.sqrt((by_question**2).sum()))


def _balanced_band(values: Floats, sample: Sample, random: np.random.Generator) -> Limits:
    """The middle of the thresholds that resamples of the questions give."""
    thresholds = [
        _thresholds(values, sample.wrong, balanced(drawn, sample.wrong))
        for drawn in by_question(sample, _THRESHOLD_RESAMPLES, random)
    ]
    return Limits(*np.percentile(np.concatenate(thresholds), _MIDDLE).tolist())


def _thresholds(values: Floats, wrong: Mask, weights: Floats) -> Floats:
    """Even odds of wrong and right, kept within the limit on false alarms.

    Where even odds would miss many wrong steps, it moves up to halfway to that limit. The limit
    alone is too noisy, since a few steps decide it.
    """
    even_odds = fit_curves(values, wrong, weights).threshold.clip(values.min(), values.max())
    limit = _quantiles(values, weights * ~wrong, 1 - _MOST_FALSE_ALARMS)
    ample = _quantiles(values, weights * wrong, 1 - _AMPLE_RECALL)
    thresholds: Floats = np.max(
        [limit, (limit + even_odds) / 2, np.minimum(even_odds, ample)], axis=0
    )
    return thresholds


def _quantiles(values: Floats, weights: Floats, level: float) -> Floats:
    order = np.argsort(values)
    found: Floats = values[order][(weights[:, order].cumsum(axis=1) >= level).argmax(axis=1)]
    return found


def _band_for_share(values: Floats, share: float) -> Limits:
    """The band whose mean firing probability on these steps is `share`."""
    half = min(_HALF_WIDTH_IN_STEPS, share / 2, (1 - share) / 2)
    width = max(
        float(np.ptp(np.quantile(values, [1 - share - half, 1 - share + half]))), _NARROWEST
    )
    low, high = float(values.min()) - width, float(values.max())
    while high - low > width / 1000:
        middle = (low + high) / 2
        too_many = firing(values, Limits(middle, middle + width)).mean() > share
        low, high = (middle, high) if too_many else (low, middle)
    return Limits(high, high + width)


def _is_trial(run: Trace) -> bool:
    """Its first answer was guided whatever its entropy, so it shows what guidance does."""
    first = next((step for step in run["steps"] if step["answer"]), None)
    if not first or not first["gate"] or run["run"]["options"].get("method") == "paper":
        return False
    graded = answer_grades(run).keys() >= {s["index"] for s in run["steps"] if s["answer"]}
    return graded and first["gate"]["trigger"] == "always" and first["entropy"] is not None


def dosed(band: Calibration, answers: list[Answer], runs: list[Trace]) -> Calibration:
    """Moves the answer band to where guidance was seen to fix more than it broke.

    It stays as it is if the trials among `runs` are too few or changed too little.
    """
    trials = sorted(at for at in {answer.run for answer in answers} if _is_trial(runs[at]))
    if len(trials) < LEAST_TRIALS:
        return band
    rows = [_trial(runs[at], band.signal) for at in trials]
    values, before, after = np.array(rows, dtype=float).T
    gains = after - before
    effect: dict[str, Any] = {
        "n": len(rows),
        "fixed": int((gains > 0).sum()),
        "broken": int((gains < 0).sum()),
    }
    if np.count_nonzero(gains) < _LEAST_CHANGES:
        return band.model_copy(update={"report": {**band.report, "guidance": effect}})
    limits = _best_band(values, gains)
    report = {**band.report, "guidance": effect, "reason": "set by what guidance fixed and broke"}
    report |= rates(firing(values, limits), before == 0) if limits else {}
    report["verdict"] = "usable" if limits else "unhelpful"
    lower, upper = limits or (None, None)
    return band.model_copy(
        update={"usable": bool(limits), "lower": lower, "upper": upper, "report": report}
    )


def _trial(run: Trace, signal: str) -> tuple[float, bool, bool]:
    """The first answer's signal, whether it was right, and whether the last answer was."""
    grades = answer_grades(run)
    first, last = min(grades), max(grades)
    return run["steps"][first]["signals"][signal], grades[first], grades[last]


def _best_band(values: Floats, gains: Floats) -> Limits | None:
    def worth(band: Limits) -> float:
        return float(firing(values, band) @ (gains - _PRICE))

    best = max([*(_band_for_share(values, share) for share in _SHARES), _EVERY_ANSWER], key=worth)
    return best if worth(best) > 0 else None
