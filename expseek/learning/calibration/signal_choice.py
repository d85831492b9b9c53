"""Chooses the signal that a band is fitted on."""

import numpy as np

from expseek.evaluation.metrics import share_below
from expseek.learning.calibration.samples import Floats, Sample

# A few uncertain tokens vanish in the mean of a long step; in a short one the two nearly agree.
PRIOR_SIGNAL = "peaks"

# The best of several signals on a few dozen questions is mostly luck, so a rival must be clear.
_LEAST_GAIN = 0.03
_STANDARD_ERRORS = 2.5


def choose_signal(sample: Sample) -> str:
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
