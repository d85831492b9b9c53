"""A measure beside its baseline, and how it is printed."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

COLUMNS = ("Measure", "Value", "Baseline", "Ratio", "Target", "Met")


@dataclass
class Figure:
    """`at_most` and `at_least` bound the ratio of `value` to `baseline`."""

    measure: str
    value: float | None = None
    unit: str = ""
    baseline: float | None = None
    baseline_is: str = ""
    at_most: float | None = None
    at_least: float | None = None
    skipped: str | None = None

    @property
    def ratio(self) -> float | None:
        return self.value / self.baseline if self.value is not None and self.baseline else None

    @property
    def met(self) -> bool | None:
        if self.ratio is None:
            return None
        if self.at_most is not None:
            return self.ratio <= self.at_most
        return None if self.at_least is None else self.ratio >= self.at_least

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"ratio": self.ratio, "met": self.met}

    def cells(self) -> list[str]:
        bounds = (("at most", self.at_most), ("at least", self.at_least))
        return [
            self.measure,
            f"skipped: {self.skipped}" if self.skipped else _amount(self.value, self.unit),
            f"{_amount(self.baseline, self.unit)}, {self.baseline_is}" if self.baseline_is else "",
            _amount(self.ratio),
            "".join(f"{words} {bound:.3g}" for words, bound in bounds if bound is not None),
            {True: "yes", False: "NO", None: ""}[self.met],
        ]


def side_by_side(
    values: dict[str, float], of: str, baselines: dict[str, float], against: str, unit: str = "s"
) -> Iterator[Figure]:
    for name, value in values.items():
        yield Figure(f"{name}, {of}", value, unit, baselines[name], against)


def _amount(number: float | None, unit: str = "") -> str:
    if number is None:
        return ""
    return f"{number:,.0f} {unit}".strip() if number >= 100 else f"{number:.3g} {unit}".strip()
