"""Fits the chance that an answer is right. Its figures come from questions that it did not see."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from expseek.evaluation.reliability import reliability
from expseek.guidance.confidence import ENTROPY, EVIDENCE, FEATURES, INTERCEPT, probability
from expseek.knowledge import Calibration
from expseek.learning.calibration.answers import Answer
from expseek.learning.calibration.logistic import fit_weights, sigmoid
from expseek.learning.calibration.samples import Origin

Weights = dict[str, float]
_Table = NDArray[np.void]

_FEATURE_SETS = (ENTROPY, (*ENTROPY, *EVIDENCE), FEATURES)
_FOLDS = 5
_LEAST_QUESTIONS = 15
_LEAST_IN_A_CLASS = 5
_LEAST_GUIDED = 10
_LEAST_AUROC = 0.55


def calibrate_confidence(answers: list[Answer], origin: Origin, test: list[Answer]) -> Calibration:
    questions = [{a.question for a in answers if a.right is right} for right in (True, False)]
    report: dict[str, Any] = {
        "n": len(_chosen(answers, [0.0] * len(answers))),
        "questions": len(set.union(*questions)),
        "auroc": None,
    }
    weights: Weights = {}
    if report["questions"] < _LEAST_QUESTIONS or min(map(len, questions)) < _LEAST_IN_A_CLASS:
        needed = f"{_LEAST_QUESTIONS} questions, {_LEAST_IN_A_CLASS} right and as many wrong"
        report |= {"verdict": "undecided", "reason": f"it needs {needed}"}
    else:
        report |= _figures(answers, held_out(answers))
        usable = (report["auroc"] or 0) >= _LEAST_AUROC
        report["verdict"] = "usable" if usable else "undecided"
        report["reason"] = "" if usable else "it does little better than chance"
        weights = _fit_best(_table(answers)) if usable else {}
    if test and weights:
        report["test"] = _figures(test, [weights] * len(test))
    return Calibration(
        model=origin.model,
        top_logprobs=origin.top_logprobs,
        kind="confidence",
        signal="mean",
        usable=bool(weights),
        weights=weights,
        report=report,
    )


def held_out(answers: list[Answer]) -> list[Weights]:
    """For each answer, weights that never saw its question."""
    table = _table(answers)
    folds = _folds(table).tolist()
    fits = {fold: _fit_best(table[np.not_equal(folds, fold)]) for fold in set(folds)}
    return [fits[fold] for fold in folds]


def _table(answers: list[Answer]) -> _Table:
    """Questions are numbered in the order of their texts."""
    places = {text: place for place, text in enumerate(sorted({a.question for a in answers}))}
    rows = [(places[a.question], a.right, [a.values[name] for name in FEATURES]) for a in answers]
    return np.array(rows, [("question", int), ("right", bool), ("values", float, len(FEATURES))])


def _fit_best(table: _Table) -> Weights:
    """With the set of features that predicts best in a cross-validation of its own."""
    folds = _folds(table)

    def surprise(names: tuple[str, ...]) -> float:
        scores = np.empty(len(table))
        for fold in np.unique(folds):
            fit = _fit(table[folds != fold], names)
            weights = [fit.get(name, 0.0) for name in FEATURES]
            scores[folds == fold] = fit[INTERCEPT] + table["values"][folds == fold] @ weights
        return float(-np.log(sigmoid(np.where(table["right"], scores, -scores)) + 1e-9).sum())

    return _fit(table, min(_FEATURE_SETS, key=surprise))


def _fit(table: _Table, names: tuple[str, ...]) -> Weights:
    """A weight for `guided` is what lets the fit choose between answers, so it must be earned."""
    if names != FEATURES or table["values"][:, FEATURES.index("guided")].sum() < _LEAST_GUIDED:
        names = tuple(name for name in names if name != "guided")
    fitted = fit_weights(table["values"][:, list(map(FEATURES.index, names))], table["right"])
    return dict(zip((INTERCEPT, *names), fitted.round(6).tolist(), strict=True))


def _folds(table: _Table) -> NDArray[np.intp]:
    """Deals out the questions, those with a right answer first."""
    questions = np.unique(table["question"], return_inverse=True)[1]
    unsolved = np.bincount(questions, table["right"]) == 0
    return np.argsort(np.argsort(unsolved, stable=True))[questions] % _FOLDS


def _chosen(answers: list[Answer], odds: list[float]) -> list[tuple[float, bool]]:
    """For each run, the answer that it would end with."""
    best: dict[int, tuple[float, bool]] = {}
    for answer, confidence in zip(answers, odds, strict=True):
        if answer.final and confidence >= best.get(answer.run, (0.0,))[0]:
            best[answer.run] = confidence, answer.right
    return list(best.values())


def _figures(answers: list[Answer], fits: list[Weights]) -> dict[str, Any]:
    odds = [probability(fit, answer.values) for fit, answer in zip(fits, answers, strict=True)]
    figures = reliability(_chosen(answers, odds)) or {}
    return {name: figures[name] for name in ("n", "auroc", "calibration_error")}
