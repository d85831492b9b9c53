"""The arithmetic of calibration: measures of separation, resampling and logistic regression."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from expseek.guidance.gate import firing_probability
from expseek.learning.calibration.samples import Floats, Mask, Sample

_CELLS_AT_ONCE = 100_000

_MOST_ITERATIONS = 40
_CONVERGED = 1e-6
_RIDGE = 1e-6  # Keeps the slope finite when the classes do not overlap.
_SHRINKAGE = 2.0
_INTERCEPT_SHRINKAGE = 0.1


class Limits(NamedTuple):
    lower: float
    upper: float


def roc(values: Floats, wrong: Mask) -> tuple[Floats, Floats]:
    """False alarms and recall at every threshold, from the lowest."""
    thresholds = np.append(np.unique(values), np.inf)
    false_alarms, recall = (
        1 - np.searchsorted(np.sort(part), thresholds) / len(part)
        for part in (values[~wrong], values[wrong])
    )
    return false_alarms, recall


def ks(values: Floats, wrong: Mask) -> float:
    false_alarms, recall = roc(values, wrong)
    return float(np.abs(recall - false_alarms).max())


def firing(values: Floats, band: Limits) -> Floats:
    return np.array([firing_probability(value, *band) for value in values.tolist()])


def rates(fired: Floats, wrong: Mask) -> dict[str, float | None]:
    """Mean firing probabilities. Unknown where there are no such steps."""
    parts = {"recall": fired[wrong], "false_alarms": fired[~wrong], "share": fired}
    return {name: float(part.mean()) if part.size else None for name, part in parts.items()}


def within_classes(wrong: Mask, count: int, random: np.random.Generator) -> Iterator[Floats]:
    """Bootstrap resamples, as rows that count how often each step was drawn."""
    for rows in _batches(count, len(wrong)):
        drawn = np.empty((rows, len(wrong)))
        for members in (wrong, ~wrong):
            drawn[:, members] = _draw(int(members.sum()), rows, random)
        yield drawn


def by_question(sample: Sample, count: int, random: np.random.Generator) -> Iterator[Floats]:
    """Runs of one question are alike, so they are drawn together. Each row has both classes."""
    for rows in _batches(count, len(sample.wrong)):
        drawn = _draw(sample.question_count, rows, random)[:, sample.questions]
        yield drawn[drawn[:, sample.wrong].any(axis=1) & drawn[:, ~sample.wrong].any(axis=1)]


def balanced(drawn: Floats, wrong: Mask) -> Floats:
    """Weights that add up to 1 over the wrong steps, and to 1 over the right ones."""
    totals = [drawn[:, members].sum(axis=1, keepdims=True) for members in (wrong, ~wrong)]
    weights: Floats = drawn / np.where(wrong, *totals)
    return weights


def resampled_aurocs(
    values: Floats, sample: Sample, count: int, random: np.random.Generator
) -> Floats:
    order = np.argsort(values)
    ties = np.unique(values[order], return_index=True)[1]
    found = []
    for drawn in by_question(sample, count, random):
        weights = balanced(drawn, sample.wrong)
        wrong, right = (
            np.add.reduceat((weights * members)[:, order], ties, axis=1)
            for members in (sample.wrong, ~sample.wrong)
        )
        found.append((wrong * (right.cumsum(axis=1) - right / 2)).sum(axis=1))
    return np.concatenate(found)


def _draw(size: int, rows: int, random: np.random.Generator) -> Floats:
    picks = random.integers(size, size=(rows, size)) + size * np.arange(rows)[:, None]
    return np.bincount(picks.ravel(), minlength=rows * size).reshape(rows, size).astype(float)


def _batches(count: int, steps: int) -> Iterator[int]:
    rows = max(1, _CELLS_AT_ONCE // steps)
    return (min(rows, count - done) for done in range(0, count, rows))


class Curves(NamedTuple):
    slope: Floats
    intercept: Floats

    @property
    def threshold(self) -> Floats:
        """Where the curve crosses a half. Far away, but finite, for a flat one."""
        return -self.intercept / np.where(self.slope == 0, np.finfo(float).eps, self.slope)


def sigmoid(scores: Floats) -> Floats:
    probabilities: Floats = 1 / (1 + np.exp(-scores.clip(-50, 50)))
    return probabilities


def fit_curves(values: Floats, wrong: Mask, weights: Floats) -> Curves:
    """One curve for each row of `weights`, by Newton's method."""
    centre, spread = values.mean(), values.std() if np.ptp(values) else 1.0
    powers = np.vander((values - centre) / spread, 3, increasing=True)
    weights = weights / weights.sum(axis=1, keepdims=True)
    fitted = np.zeros((len(weights), 2))
    moving = np.arange(len(weights))
    for _ in range(_MOST_ITERATIONS):
        current, weight = fitted[moving], weights[moving]
        predicted = sigmoid(current @ powers[:, :2].T)
        gradient = (weight * (wrong - predicted)) @ powers[:, :2] - _RIDGE * current
        moments = (weight * predicted * (1 - predicted)) @ powers
        hessian = moments[:, [[0, 1], [1, 2]]] + _RIDGE * np.eye(2)
        step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        # A full step can overshoot when the classes barely overlap.
        length = np.abs(step).max(axis=1)
        fitted[moving] += step / np.maximum(1, length / (2 + np.abs(current).max(axis=1)))[:, None]
        moving = moving[length > _CONVERGED]
        if not moving.size:
            break
    slope = fitted[:, 1] / spread
    return Curves(slope, fitted[:, 0] - slope * centre)


def fit_weights(columns: Floats, outcomes: Mask) -> Floats:
    """The intercept, then a weight for each column. Ridge, on standardised columns."""
    centre, spread = columns.mean(axis=0), columns.std(axis=0)
    spread = np.where(spread > _CONVERGED, spread, np.inf)
    design = np.column_stack([np.ones(len(columns)), (columns - centre) / spread])
    penalty = np.diag([_INTERCEPT_SHRINKAGE, *[_SHRINKAGE] * columns.shape[1]])
    fitted = np.zeros(design.shape[1])
    for _ in range(_MOST_ITERATIONS):
        predicted = sigmoid(design @ fitted)
        hessian = (design.T * predicted * (1 - predicted)) @ design + penalty
        step = np.linalg.solve(hessian, design.T @ (outcomes - predicted) - penalty @ fitted)
        fitted += step
        if np.abs(step).max() < _CONVERGED:
            break
    weights = fitted[1:] / spread
    return np.append(fitted[0] - weights @ centre, weights)
