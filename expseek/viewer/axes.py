"""Places values in a chart. Positions are percentages, so that charts stretch and text does not."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from expseek.viewer.story import Story

_MOST_TICKS = 4


class Axis(NamedTuple):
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
