"""Bootstrap resamples, as rows that count how often each step was drawn."""

from collections.abc import Iterator

import numpy as np

from expseek.learning.calibration.samples import Floats, Mask, Sample

_CELLS_AT_ONCE = 100_000


def within_classes(wrong: Mask, count: int, random: np.random.Generator) -> Iterator[Floats]:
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
