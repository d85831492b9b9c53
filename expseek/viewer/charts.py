"""What the charts draw: their axes, and how well entropy tells wrong steps from right ones."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from expseek.evaluation.metrics import auroc
from expseek.knowledge import KnowledgeBase
from expseek.learning.calibration.samples import Origin, origins, sample_of
from expseek.learning.calibration.statistics import roc
from expseek.records import Band
from expseek.settings import STEP_KINDS, Settings, StepKind
from expseek.traces import Trace
from expseek.viewer.story import Story

_MOST_TICKS = 4

_MOST_CURVE_POINTS = 200


class Axis(NamedTuple):
    """Positions are percentages, so that charts stretch and text does not."""

    top: float
    ticks: list[float]

    def x(self, value: float) -> float:
        return round(100 * min(max(value / self.top, 0), 1), 2)

    def y(self, value: float) -> float:
        return round(100 - self.x(value), 2)


SHARE = Axis(1, [0, 0.25, 0.5, 0.75, 1])


def axis_for(values: Iterable[float]) -> Axis:
    """From zero to a round number that is above them all."""
    highest = max([0.04, *values]) * 1.08
    unit = 10.0 ** math.floor(math.log10(highest / _MOST_TICKS))
    gap = next(unit * m for m in (1, 2, 2.5, 5, 10) if unit * m * _MOST_TICKS >= highest)
    ticks = [round(gap * number, 6) for number in range(math.ceil(highest / gap) + 1)]
    return Axis(ticks[-1], ticks)


def entropy_axis(*stories: Story) -> Axis:
    """A band far above every step is cut off, or it would flatten the curve."""
    readings = [reading for story in stories for reading in story.readings]
    values = [reading.value for reading in readings if reading.value is not None]
    reach = 3 * max(values, default=1)
    return axis_for([*values, *(min(r.band["upper"], reach) for r in readings if r.band)])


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
