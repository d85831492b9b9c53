"""Fits the chance that an answer is right. Its figures come from questions that it did not see."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from expseek.evaluation.metrics import reliability
from expseek.guidance.confidence import ENTROPY, EVIDENCE, FEATURES, INTERCEPT, probability
from expseek.knowledge import Calibration
from expseek.learning.calibration.samples import Answer, Origin
from expseek.learning.calibration.statistics import fit_weights, sigmoid

Weights = dict[str, float]
_Table = NDArray[np.void]

_FEATURE_SETS = (ENTROPY, (*ENTROPY, *EVIDENCE), FEATURES)
_FOLDS = 5
_LEAST_QUESTIONS = 15
_LEAST_IN_A_CLASS = 5
_LEAST_GUIDED = 10
_LEAST_AUROC = 0.55


def calibrate_confidence(answers: list[Answer], origin: Origin, test: list[Answer]) -> Calibration:
    report: dict[str, Any] = {
        "n": len(_chosen(answers, [0.0] * len(answers))),
        "questions": len({answer.question for answer in answers}),
        "auroc": None,
        "verdict": "undecided",
        "reason": f"it needs {_LEAST_QUESTIONS} questions on the same documents or tools, "
        f"{_LEAST_IN_A_CLASS} right and as many wrong",
    }
    weights: Weights = {}
    kinds = {work: [a for a in answers if a.work == work] for work in {a.work for a in answers}}
    if kinds := {work: alike for work, alike in kinds.items() if _are_enough(alike)}:
        answers = [answer for answer in answers if answer.work in kinds]
        fits = _held_out(answers)
        report |= _figures(answers, fits)
        earned = []
        for work, alike in kinds.items():
            own_fits = [fit for a, fit in zip(answers, fits, strict=True) if a.work == work]
            if (_figures(alike, own_fits)["auroc"] or 0) >= _LEAST_AUROC:
                earned.append(work)
        report["reason"] = "it does little better than chance"
        if earned:
            report |= {"verdict": "usable", "reason": "", "work": sorted(filter(None, earned))}
            weights = _fit_best(_table(answers))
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


def _are_enough(answers: list[Answer]) -> bool:
    right, wrong = ({a.question for a in answers if a.right is side} for side in (True, False))
    return (
        len(right | wrong) >= _LEAST_QUESTIONS and min(len(right), len(wrong)) >= _LEAST_IN_A_CLASS
    )


def _held_out(answers: list[Answer]) -> list[Weights]:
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
    """A weight for `guided` must be earned on enough guided answers."""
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
    """For each run, its latest answer."""
    pairs = zip(answers, odds, strict=True)
    return list({a.run: (confidence, a.right) for a, confidence in pairs if a.final}.values())


def _figures(answers: list[Answer], fits: list[Weights]) -> dict[str, Any]:
    odds = [probability(fit, answer.values) for fit, answer in zip(fits, answers, strict=True)]
    figures = reliability(_chosen(answers, odds)) or {}
    return {name: figures[name] for name in ("n", "auroc", "calibration_error")}
