"""Logistic regression: one signal on many resamples at once, or many features once."""

from typing import NamedTuple

import numpy as np

from expseek.learning.calibration.samples import Floats, Mask

_MOST_ITERATIONS = 40
_CONVERGED = 1e-6
_RIDGE = 1e-6  # Keeps the slope finite when the classes do not overlap.
_SHRINKAGE = 2.0
_INTERCEPT_SHRINKAGE = 0.1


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
