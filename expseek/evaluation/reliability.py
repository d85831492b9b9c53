"""How far stated confidences can be trusted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BINS = 5
_COVERAGES = (1.0, 0.8, 0.6, 0.4, 0.2)


def share_below(values: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each value, the share of `others` under it. A tie counts as half."""
    ordered = np.sort(others)
    below = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return below / (2 * len(ordered))


def auroc(values: NDArray[np.float64], marked: NDArray[np.bool_]) -> float | None:
    """The chance that a marked item scores higher than another."""
    if marked.all() or not marked.any():
        return None
    return float(share_below(values[marked], values[~marked]).mean())


def reliability(answers: Sequence[tuple[float, bool]]) -> dict[str, Any] | None:
    """From each answer's confidence and whether it was right. None without any."""
    if not answers:
        return None
    stated, right = (np.array(column) for column in zip(*answers, strict=True))
    places = np.minimum(stated * _BINS, _BINS - 1).astype(int)
    bins = [
        {
            "confidence": float(stated[members].mean()),
            "accuracy": float(right[members].mean()),
            "n": int(members.sum()),
        }
        for members in (places == place for place in np.unique(places))
    ]
    gaps = sum(each["n"] * abs(each["confidence"] - each["accuracy"]) for each in bins)
    thresholds = np.unique(np.quantile(stated, 1 - np.array(_COVERAGES), method="lower"))
    return {
        "n": len(answers),
        "auroc": auroc(stated, right),
        "calibration_error": gaps / len(answers),
        "coverage": [
            {
                "threshold": threshold,
                "coverage": float((stated >= threshold).mean()),
                "accuracy": float(right[stated >= threshold].mean()),
            }
            for threshold in thresholds.tolist()
        ],
        "bins": bins,
    }
