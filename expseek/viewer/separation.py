"""How well entropy tells the wrong steps of some graded runs from the right ones."""

from typing import NamedTuple

import numpy as np

from expseek.evaluation.reliability import auroc
from expseek.knowledge import KnowledgeBase
from expseek.learning.calibration.measures import roc
from expseek.learning.calibration.samples import Origin, origins, sample_of
from expseek.records import Band
from expseek.settings import STEP_KINDS, Settings, StepKind
from expseek.traces import Trace
from expseek.viewer.axes import Axis, axis_for

_MOST_CURVE_POINTS = 200


class Separation(NamedTuple):
    origin: Origin
    kind: StepKind
    signal: str
    band: Band | None
    axis: Axis
    counts: dict[str, int]
    shares: dict[str, list[float]]
    """The part of the right steps, and of the wrong ones, in each equal slice of the axis."""
    auroc: float | None
    curve: list[tuple[float, float]]
    """False alarms and recall, at every threshold."""


def separations(runs: list[Trace], settings: Settings) -> list[Separation]:
    found = (_separation(runs, o, kind, settings) for o in origins(runs) for kind in STEP_KINDS)
    return [each for each in found if each]


def _separation(
    runs: list[Trace], origin: Origin, kind: StepKind, settings: Settings
) -> Separation | None:
    sample = sample_of(runs, origin, kind)
    if not sample.wrong.size:
        return None
    band = _band(runs, origin, kind, settings)
    signal = band["signal"] if band else "mean"
    values = sample.signals[signal]
    axis = axis_for([values.max(), band["lower"] if band else 0])
    slices = int(np.clip(1.5 * len(values) ** 0.5, 10, 30))
    parts = {"right": values[~sample.wrong], "wrong": values[sample.wrong]}
    shares = {
        name: (np.histogram(part, slices, (0, axis.top))[0] / max(len(part), 1)).tolist()
        for name, part in parts.items()
    }
    area = auroc(values, sample.wrong)
    curve = [] if area is None else list(zip(*roc(values, sample.wrong), strict=True))
    curve = curve[:: len(curve) // _MOST_CURVE_POINTS + 1] + curve[-1:]
    counts = {name: len(part) for name, part in parts.items()}
    return Separation(origin, kind, signal, band, axis, counts, shares, area, curve)


def _band(runs: list[Trace], origin: Origin, kind: StepKind, settings: Settings) -> Band | None:
    """The one that the newest of these runs had, unless a stored fit has replaced a guess."""
    had = next(run for run in runs if origin in origins([run])).get("bands", {}).get(kind)
    if had and had["origin"] != "provisional":
        return had
    stored = KnowledgeBase(settings).snapshot().calibration(*origin, kind)
    if stored and stored.usable and stored.lower is not None and stored.upper is not None:
        return Band(
            lower=stored.lower, upper=stored.upper, signal=stored.signal, origin="calibrated"
        )
    return None if stored else had
