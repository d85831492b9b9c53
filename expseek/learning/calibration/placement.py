"""Places a band on a chosen signal."""

import numpy as np

from expseek.learning.calibration.logistic import fit_curves
from expseek.learning.calibration.measures import Limits, firing
from expseek.learning.calibration.resampling import balanced, by_question
from expseek.learning.calibration.samples import Floats, Mask, Sample

_MOST_FALSE_ALARMS = 0.35  # Leaves room for new runs to differ and still stay under 40%.
_AMPLE_RECALL = 0.8
_RESAMPLES = 200
_MIDDLE = (20, 80)  # A wider band guides at random where the signal could have decided.
_HALF_WIDTH_IN_STEPS = 0.1
_NARROWEST = 1e-6


def balanced_band(values: Floats, sample: Sample, random: np.random.Generator) -> Limits:
    """The middle of the thresholds that resamples of the questions give."""
    thresholds = [
        _thresholds(values, sample.wrong, balanced(drawn, sample.wrong))
        for drawn in by_question(sample, _RESAMPLES, random)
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


def band_for_share(values: Floats, share: float) -> Limits:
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
