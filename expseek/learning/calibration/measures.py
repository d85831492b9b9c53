"""How well a signal, or a band on it, tells wrong steps from right ones."""

from typing import NamedTuple

import numpy as np

from expseek.guidance.gate import firing_probability
from expseek.learning.calibration.samples import Floats, Mask


class Limits(NamedTuple):
    lower: float
    upper: float


def roc(values: Floats, wrong: Mask) -> tuple[Floats, Floats]:
    """False alarms and recall at every threshold, from the lowest."""
    thresholds = np.append(np.unique(values), np.inf)
    false_alarms, recall = (
        1 - np.searchsorted(np.sort(part), thresholds) / len(part)
        for part in (values[~wrong], values[wrong])
    )
    return false_alarms, recall


def ks(values: Floats, wrong: Mask) -> float:
    false_alarms, recall = roc(values, wrong)
    return float(np.abs(recall - false_alarms).max())


def firing(values: Floats, band: Limits) -> Floats:
    return np.array([firing_probability(value, *band) for value in values.tolist()])


def rates(fired: Floats, wrong: Mask) -> dict[str, float | None]:
    """Mean firing probabilities. Unknown where there are no such steps."""
    parts = {"recall": fired[wrong], "false_alarms": fired[~wrong], "share": fired}
    return {name: float(part.mean()) if part.size else None for name, part in parts.items()}
