"""A calibration as JSON, as one line, and as a few lines."""

from typing import Any

from expseek.knowledge.records import Calibration
from expseek.text import counted

SIGNAL_NAMES = {
    "mean": "mean entropy",
    "peaks": "mean of the 10 highest token entropies",
    "window": "mean entropy of the worst 32 tokens in a row",
    "thought": "mean entropy of the thought",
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
        lines["Signal"] = f"{calibration.signal}: {SIGNAL_NAMES[calibration.signal]}"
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
