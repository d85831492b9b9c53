"""Draws the distributions, the fitted curve and the band of each calibration."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from expseek.errors import InputError
from expseek.knowledge.records import Calibration
from expseek.learning.calibration.logistic import sigmoid
from expseek.learning.calibration.measures import roc
from expseek.learning.calibration.reporting import SIGNAL_NAMES, as_document
from expseek.learning.calibration.samples import Floats, Mask, Origin, sample_of
from expseek.traces import Trace

_RIGHT, _WRONG, _BAND = "#0072b2", "#d55e00", "#009e73"
_VERDICTS = {
    "unhelpful": "no band, since guidance did not pay",
    "weak": "signal too weak for a band",
    "undecided": "too little data to tell",
}


def plot(calibrations: list[Calibration], runs: list[Trace], path: Path) -> None:
    calibrations = [each for each in calibrations if each.kind != "confidence"]
    origin = Origin(calibrations[0].model, calibrations[0].top_logprobs)
    figure = Figure(figsize=(11, 8), layout="constrained")
    figure.suptitle(f"{origin}, {calibrations[0].method} method", parse_math=False)
    rows = figure.subplots(len(calibrations), 2, width_ratios=(2, 1), squeeze=False)
    for calibration, (left, right) in zip(calibrations, rows, strict=True):
        figures = as_document(calibration)
        sample = sample_of(runs, origin, calibration.kind)
        values = sample.signals[calibration.signal]
        outcome = _VERDICTS.get(figures["verdict"]) or "band {lower:.3f} to {upper:.3f}".format(
            **figures
        )
        left.set_title(f"{calibration.kind.capitalize()} steps: {outcome}", loc="left")
        left.set_xlabel(f"{SIGNAL_NAMES[calibration.signal]} (nats)")
        if values.size:
            _distributions(left, values, sample.wrong)
            _curve_and_band(left, figures)
        if figures["auroc"] is None:
            right.set_axis_off()
        else:
            _trade_off(right, values, sample.wrong, figures)
    try:
        figure.savefig(path, dpi=130, format=path.suffix[1:] or "png")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot write the plot to {path}: {error}") from None


def _distributions(axes: Axes, values: Floats, wrong: Mask) -> None:
    bins = np.histogram_bin_edges(values, int(np.clip(1.5 * len(values) ** 0.5, 8, 40))).tolist()
    for name, colour, part in (("right", _RIGHT, values[~wrong]), ("wrong", _WRONG, values[wrong])):
        if part.size:
            shares = np.full(len(part), 1 / len(part))
            axes.hist(
                part,
                bins,
                weights=shares,
                histtype="stepfilled",
                facecolor=(colour, 0.15),
                edgecolor=colour,
                linewidth=1.8,
                label=f"{name} ({len(part)})",
            )
    axes.set_ylabel("share of its class")


def _curve_and_band(axes: Axes, figures: dict[str, Any]) -> None:
    limits = axes.get_xlim()
    if figures["usable"]:
        axes.axvspan(figures["lower"], figures["upper"], color=_BAND, alpha=0.3, label="band")
    handles = axes.get_legend_handles_labels()[0]
    if figures["slope"] is not None:
        grid = np.linspace(*limits, 200)
        curve = sigmoid(figures["slope"] * grid + figures["intercept"])
        twin = axes.twinx()
        handles += twin.plot(grid, curve, color="black", label="fitted P(wrong)")
        twin.set(ylim=(0, 1), ylabel="fitted P(wrong)")
    axes.set_xlim(limits)
    axes.legend(
        handles=handles, ncols=4, loc="upper center", bbox_to_anchor=(0.5, -0.17), frameon=False
    )


def _trade_off(axes: Axes, values: Floats, wrong: Mask, figures: dict[str, Any]) -> None:
    axes.plot((0, 1), (0, 1), color="grey", linestyle=":", label="chance")
    axes.plot(*roc(values, wrong), color="black", label="any threshold")
    for label, marker, found in (
        ("band", "o", figures),
        ("band on --test", "x", figures.get("test")),
    ):
        if figures["usable"] and found and None not in (found["false_alarms"], found["recall"]):
            axes.plot(
                found["false_alarms"],
                found["recall"],
                marker,
                color=_BAND,
                markersize=9,
                label=label,
            )
    lower, upper = figures["auroc_interval"]
    axes.set_title(f"AUROC {figures['auroc']:.2f} ({lower:.2f} to {upper:.2f})", loc="left")
    axes.set(xlabel="right steps interrupted", ylabel="wrong steps caught")
    axes.legend(loc="lower right", frameon=False)
