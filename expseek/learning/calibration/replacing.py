"""Decides which new fits replace those in force."""

from typing import Any

from expseek.knowledge import Calibration, Snapshot


def worth_storing(calibrations: list[Calibration]) -> list[Calibration]:
    """Those with enough data behind them to replace an earlier band, or to rule one out."""
    return [each for each in calibrations if each.report["verdict"] != "undecided"]


def unless_better_founded(fits: list[Calibration], current: Snapshot) -> list[Calibration]:
    """Neither runs that made no trial, nor a few inconclusive ones, undo what is known."""

    def replaces(fit: Calibration) -> bool:
        old = current.calibration(fit.model, fit.top_logprobs, fit.kind, fit.method)
        return not old or _is_tried(fit) or not (_is_tried(old) or _fails_to_refute(fit, old))

    return list(filter(replaces, fits))


def _is_tried(fit: Calibration) -> bool:
    return "guidance" in fit.report or "guided" in fit.weights


def _fails_to_refute(fit: Calibration, old: Calibration) -> bool:
    """It found no signal, but on fewer questions, and its interval allows the old AUROC."""
    new: dict[str, Any] = fit.report
    known: dict[str, Any] = {"questions": 0, "auroc": 1} | old.report
    if fit.usable or not old.usable or not new.get("auroc_interval"):
        return False
    return bool(
        new["questions"] < known["questions"] and new["auroc_interval"][1] >= known["auroc"]
    )
