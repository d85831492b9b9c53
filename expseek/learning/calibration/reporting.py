"""A calibration as JSON, as one line, as a few lines and as a picture."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from expseek.errors import InputError
from expseek.knowledge.records import Calibration
from expseek.learning.calibration.samples import Floats, Mask, Origin, sample_of
from expseek.learning.calibration.statistics import roc, sigmoid
from expseek.text import counted
from expseek.traces import Trace

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIGNAL_NAMES = {
    "mean": "mean entropy",
    "peaks": "mean of the 10 highest token entropies",
    "window": "mean entropy of the worst 32 tokens in a row",
    "thought": "mean entropy of the thought",
}

_RIGHT, _WRONG, _BAND = "#0072b2", "#d55e00", "#009e73"
_VERDICTS = {
    "unhelpful": "no band, since guidance did not pay",
    "weak": "signal too weak for a band",
    "undecided": "too little data to tell",
}


def as_document(calibration: Calibration) -> dict[str, Any]:
    shown = {"weights"} if calibration.kind == "confidence" else {"signal", "lower", "upper"}
    return {**calibration.model_dump(include={"usable", *shown}), **calibration.report}


def summary(calibration: Calibration) -> str:
    figures = as_document(calibration)
    if calibration.kind == "confidence":
        return f"confidence: {'; '.join(_confidence(figures).values())}"
    parts = [_counts(figures), _auroc(figures), _effect(figures), _outcome(figures)]
    if calibration.usable:
        parts.append(_rates(figures))
    return f"{calibration.kind} steps: {'; '.join(filter(None, parts))}"


def outweighed(calibration: Calibration) -> str:
    name = "confidence" if calibration.kind == "confidence" else f"{calibration.kind} band"
    return f"The {name} in force stays, since it rests on trials of guidance or on more questions."


def details(calibration: Calibration) -> dict[str, str]:
    """Lines of the report, by their label."""
    figures = as_document(calibration)
    if calibration.kind == "confidence":
        return _confidence(figures)
    lines = {"Data": _counts(figures)}
    if figures["auroc"] is not None:
        lines["Signal"] = f"{calibration.signal}: {_SIGNAL_NAMES[calibration.signal]}"
        lines["Separation"] = f"{_auroc(figures)}, KS {figures['ks']:.2f}"
    if "guidance" in figures:
        lines["Trials"] = _effect(figures)
    lines["Result"] = _outcome(figures)
    if calibration.usable:
        lines["Expected"] = _rates(figures)
    if test := figures.get("test"):
        lines["On --test"] = "; ".join(filter(None, [_counts(test), _auroc(test), _rates(test)]))
    return lines


def _confidence(figures: dict[str, Any]) -> dict[str, str]:
    def quality(of: dict[str, Any]) -> str:
        error = f"calibration error {of['calibration_error']:.2f}"
        return ", ".join(filter(None, [_auroc(of), error]))

    lines = {"Data": f"{counted(figures['n'], 'answer')} to {_questions(figures)}"}
    if not figures["usable"]:
        return lines | {"Result": f"nothing is stored, since {figures['reason']}"}
    lines["Separation"] = quality(figures)
    return lines | ({"On --test": quality(figures["test"])} if "test" in figures else {})


def _effect(figures: dict[str, Any]) -> str:
    effect = figures.get("guidance")
    return "guiding {n} answers fixed {fixed} and broke {broken}".format(**effect) if effect else ""


def _counts(figures: dict[str, Any]) -> str:
    return f"{figures['wrong']:,} wrong of {figures['n']:,}, from {_questions(figures)}"


def _questions(figures: dict[str, Any]) -> str:
    return counted(figures["questions"], "question")


def _auroc(figures: dict[str, Any]) -> str:
    if figures["auroc"] is None:
        return ""
    interval = figures.get("auroc_interval")
    spread = f" (95% interval {interval[0]:.2f} to {interval[1]:.2f})" if interval else ""
    return f"AUROC {figures['auroc']:.2f}{spread}"


def _rates(figures: dict[str, Any]) -> str:
    phrases = {
        "recall": "catches {:.0%} of wrong steps",
        "false_alarms": "interrupts {:.0%} of right ones",
        "share": "guides {:.0%} of all",
    }
    return ", ".join(
        phrase.format(figures[name])
        for name, phrase in phrases.items()
        if figures[name] is not None
    )


def _outcome(figures: dict[str, Any]) -> str:
    if figures["usable"] and figures["upper"] == 0:
        return "every answer gets a second look"
    if figures["verdict"] == "unhelpful":
        return "guidance did not pay, so signs of trouble alone trigger it"
    if figures["usable"]:
        return f"band {figures['lower']:.3f}:{figures['upper']:.3f} on {figures['signal']}"
    if figures["verdict"] == "weak":
        otherwise = "without one, signs of trouble alone trigger guidance"
        return f"signal too weak for a band ({figures['reason']}); {otherwise}"
    return f"too little data to tell ({figures['reason']}), so nothing is stored"


def plot(calibrations: list[Calibration], runs: list[Trace], path: Path) -> None:
    """Draws the distributions, the fitted curve and the band of each kind of step."""
    from matplotlib.figure import Figure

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
        left.set_xlabel(f"{_SIGNAL_NAMES[calibration.signal]} (nats)")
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


def _distributions(axes: "Axes", values: Floats, wrong: Mask) -> None:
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


def _curve_and_band(axes: "Axes", figures: dict[str, Any]) -> None:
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


def _trade_off(axes: "Axes", values: Floats, wrong: Mask, figures: dict[str, Any]) -> None:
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
