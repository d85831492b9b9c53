"""Fits the chance that an answer is right. Its figures come from questions that it did not see."""

from typing import Any

import numpy as np

from expseek.evaluation.reliability import reliability
from expseek.guidance.confidence import ENTROPY, EVIDENCE, FEATURES, INTERCEPT, probability
from expseek.knowledge import Calibration
from expseek.learning.calibration.answers import Answer, answers_of
from expseek.learning.calibration.logistic import fit_weights
from expseek.learning.calibration.samples import Origin
from expseek.traces import Trace

Weights = dict[str, float]

_FEATURE_SETS = (ENTROPY, (*ENTROPY, *EVIDENCE), FEATURES)
_FOLDS = 5
_LEAST_QUESTIONS = 15
_LEAST_IN_A_CLASS = 5
_LEAST_GUIDED = 10
_LEAST_AUROC = 0.55


def calibrate_confidence(
    runs: list[Trace], origin: Origin, test: list[Trace] | None = None
) -> Calibration:
    answers = answers_of(runs, origin)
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
        report |= _figures(answers, [odds for odds, _ in held_out(answers)])
        usable = (report["auroc"] or 0) >= _LEAST_AUROC
        report["verdict"] = "usable" if usable else "undecided"
        report["reason"] = "" if usable else "it does little better than chance"
        weights = _fit_best(answers) if usable else {}
    if test is not None and weights and (tested := answers_of(test, origin)):
        report["test"] = _figures(tested, [probability(weights, a.values) for a in tested])
    return Calibration(
        model=origin.model,
        top_logprobs=origin.top_logprobs,
        kind="confidence",
        signal="mean",
        usable=bool(weights),
        weights=weights,
        report=report,
    )


def held_out(answers: list[Answer]) -> list[tuple[float, Weights]]:
    """Each answer's confidence, and the weights behind it, which never saw its question."""
    folds = _folds(answers)
    fits = {fold: _fit_best(_without(answers, folds, fold)) for fold in set(folds)}
    return [(probability(fits[f], a.values), fits[f]) for a, f in zip(answers, folds, strict=True)]


def _fit_best(answers: list[Answer]) -> Weights:
    """With the set of features that predicts best in a cross-validation of its own."""
    folds = _folds(answers)

    def surprise(names: tuple[str, ...]) -> float:
        fits = {fold: _fit(_without(answers, folds, fold), names) for fold in set(folds)}
        odds = np.array(
            [probability(fits[f], a.values) for a, f in zip(answers, folds, strict=True)]
        )
        return float(-np.log(np.where([a.right for a in answers], odds, 1 - odds) + 1e-9).sum())

    return _fit(answers, min(_FEATURE_SETS, key=surprise))


def _fit(answers: list[Answer], names: tuple[str, ...]) -> Weights:
    """A weight for `guided` is what lets the fit choose between answers, so it must be earned."""
    if names != FEATURES or sum(a.values["guided"] for a in answers) < _LEAST_GUIDED:
        names = tuple(name for name in names if name != "guided")
    columns = np.array([[a.values[name] for name in names] for a in answers], dtype=float)
    fitted = fit_weights(columns, np.array([a.right for a in answers]))
    return dict(zip((INTERCEPT, *names), fitted.round(6).tolist(), strict=True))


def _folds(answers: list[Answer]) -> list[int]:
    """Deals out the questions, those with a right answer first."""
    solved = {a.question for a in answers if a.right}
    order = sorted({a.question for a in answers}, key=lambda q: (q not in solved, q))
    fold_of = {question: place % _FOLDS for place, question in enumerate(order)}
    return [fold_of[a.question] for a in answers]


def _without(answers: list[Answer], folds: list[int], fold: int) -> list[Answer]:
    return [answer for answer, own in zip(answers, folds, strict=True) if own != fold]


def _chosen(answers: list[Answer], odds: list[float]) -> list[tuple[float, bool]]:
    """For each run, the answer that it would end with."""
    best: dict[int, tuple[float, bool]] = {}
    for answer, confidence in zip(answers, odds, strict=True):
        if answer.final and confidence >= best.get(answer.run, (0.0,))[0]:
            best[answer.run] = confidence, answer.right
    return list(best.values())


def _figures(answers: list[Answer], odds: list[float]) -> dict[str, Any]:
    figures = reliability(_chosen(answers, odds)) or {}
    return {name: figures[name] for name in ("n", "auroc", "calibration_error")}
