"""The default method. Its figures come from questions that the signal and band did not see."""

import numpy as np

from expseek.evaluation.metrics import auroc, share_below
from expseek.learning.calibration.fits import RESAMPLES, Fit, Verdict
from expseek.learning.calibration.logistic import fit_curves
from expseek.learning.calibration.measures import Limits, firing
from expseek.learning.calibration.placement import balanced_band, band_for_share
from expseek.learning.calibration.resampling import balanced, resampled_aurocs
from expseek.learning.calibration.samples import Floats, Mask, Sample
from expseek.learning.calibration.signal_choice import choose_signal

_LEAST_AUROC = 0.6
_SIGNIFICANCE = 0.05
_FOLDS = 5


def fit_cross_validated(sample: Sample, random: np.random.Generator, share: float | None) -> Fit:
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
    signal = choose_signal(sample)
    values = sample.signals[signal]
    band = balanced_band(values, sample, random) if share is None else band_for_share(values, share)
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
