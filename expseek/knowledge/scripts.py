"""Lets a model that reads only Latin script tell texts in other scripts apart.

To such a model all Chinese looks alike. So it gets only what it can read, the rest becomes a
hashed bag of terms, and the two halves are weighted by their shares of the text.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from expseek.knowledge.embedder import Matrix, unit_rows
from expseek.text import terms

HASHED_DIMENSIONS = 1024
_NOT_LATIN = re.compile(r"[^\W\d_A-Za-z\u00aa-\u02ff\u1e00-\u1eff]")


def embed_any_script(
    texts: list[str], embed: Callable[[list[str]], Matrix], dimensions: int
) -> Matrix:
    """Cosines between texts in Latin script stay those that `embed` gives."""
    rows = np.zeros((len(texts), dimensions + HASHED_DIMENSIONS), dtype=np.float32)
    weights: dict[int, float] = {}
    readable: list[str] = []
    for row, text in enumerate(texts):
        found = terms(text)
        foreign = [term for term in found if _NOT_LATIN.search(term)]
        share = len(foreign) / max(len(found), 1)
        if foreign:
            rows[row, dimensions:] = np.sqrt(share) * _hashed(foreign)
            text = " ".join(term for term in found if not _NOT_LATIN.search(term))
        if share < 1:
            weights[row] = np.sqrt(1 - share)
            readable.append(text)
    for (row, weight), vector in zip(weights.items(), embed(readable), strict=True):
        rows[row, :dimensions] = weight * vector
    return rows


def _hashed(found: list[str]) -> Matrix:
    """Each term adds its own pseudo-random signs, so no two terms wholly collide or cancel."""
    counts = Counter(found)
    hashes = (hashlib.shake_128(term.encode()).digest(HASHED_DIMENSIONS // 8) for term in counts)
    bits = np.unpackbits(np.frombuffer(b"".join(hashes), dtype=np.uint8))
    signs = bits.reshape(len(counts), -1).astype(np.float32) * 2 - 1
    return unit_rows((1 + np.log(list(counts.values()), dtype=np.float32)) @ signs)
