"""The paper's band: the middle 95% of an unweighted logistic threshold on mean entropy."""

import numpy as np

from expseek.learning.calibration.fits import RESAMPLES, Fit, Verdict
from expseek.learning.calibration.logistic import Curves, fit_curves
from expseek.learning.calibration.measures import Limits, firing
from expseek.learning.calibration.resampling import resampled_aurocs, within_classes
from expseek.learning.calibration.samples import Sample

_MOST_FALLING_CURVES = 0.1


def fit_as_published(sample: Sample, random: np.random.Generator) -> Fit:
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
