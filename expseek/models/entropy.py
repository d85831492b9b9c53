"""Token entropy from the logprobs of a chat completion, and the signals made from it."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

SIGNALS = ("mean", "peaks", "window", "thought")
FULL_VOCABULARY = -1
"""The `top_logprobs` of entropy measured over every token, which no endpoint gives."""

_PEAKS = 10
_WINDOW = 32
_PLACEHOLDER = -9000.0  # Servers write -9999 for "no such alternative".
_LEAST_MEASURED_SHARE = 0.1


def token_entropies(rows: Sequence[Sequence[float | None]]) -> list[float] | None:
    """Nats for each token, over its alternatives' logprobs and one bucket for all others.

    None when most tokens list nothing, or nearly all list only themselves as certain.
    """
    lengths = np.array([len(row) for row in rows], int)
    given = np.arange(lengths.max(initial=0)) < lengths[:, None]
    logprobs = np.full(given.shape, np.nan)
    logprobs[given] = np.array(list(chain.from_iterable(rows)), float)
    listed = np.isfinite(logprobs) & (logprobs > _PLACEHOLDER)
    measured = int((listed & (logprobs < 0)).any(axis=1).sum())
    if not rows or measured < max(min(2, len(rows)), _LEAST_MEASURED_SHARE * len(rows)):
        return None
    if listed.any(axis=1).mean() < 0.5:
        return None
    shares = np.exp(np.minimum(logprobs, 0), where=listed, out=np.zeros_like(logprobs))
    covered = shares.sum(axis=1, keepdims=True)
    shares = np.hstack([shares / np.maximum(covered, 1), np.maximum(1 - covered, 0)])
    logs = np.log(shares, where=shares > 0, out=np.zeros_like(shares))
    entropies: list[float] = np.abs((shares * logs).sum(axis=1)).round(6).tolist()
    return entropies


def signals(tokens: Sequence[str], entropies: Sequence[float] | None) -> dict[str, float]:
    """One number for each of SIGNALS; none when the entropy is unknown."""
    if not entropies:
        return {}
    values = np.asarray(entropies, dtype=float)
    width = min(_WINDOW, len(values))
    thought = values[_in_thought(tokens)]
    return {
        "mean": float(values.mean()),
        "peaks": float(np.sort(values)[-_PEAKS:].mean()),
        "window": float(np.convolve(values, np.ones(width) / width, "valid").max()),
        "thought": float((thought if thought.size else values).mean()),
    }


def _in_thought(tokens: Sequence[str]) -> np.ndarray:
    text = "".join(tokens)
    ends = np.cumsum([len(token) for token in tokens])
    opening = text.find("<thought>")
    return (ends > (opening + len("<thought>") if opening >= 0 else 0)) & (
        ends <= text.find("</thought>")
    )
