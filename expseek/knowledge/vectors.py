"""Finds a text's vector in the journal or in memory before it asks the embedder."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np
from cachetools import LRUCache

from expseek.errors import ServiceError
from expseek.knowledge.embedder import OPTION, Embedder, Matrix
from expseek.knowledge.journal import Journal
from expseek.knowledge.records import Entry, digest
from expseek.text import storable

_REMEMBERED = 1024
_SAVED_AT_ONCE = 1024
_STORED_AS = np.dtype("<f4")


class Vectors:
    def __init__(self, journal: Journal, embedder: Embedder) -> None:
        self.identity = embedder.identity
        self._journal = journal
        self._embedder = embedder
        self._lock = threading.Lock()
        self._recent = LRUCache[str, Future[bytes]](_REMEMBERED)

    def embed(self, texts: list[str], *, save: bool = False) -> Matrix:
        """Only entries are saved: the journal does not grow with what is searched for."""
        if not texts:
            return np.empty((0, 0), dtype=np.float32)
        wanted = {digest(text): text for text in texts}
        saved = self._journal.vectors(self.identity, wanted)
        unsaved = self._remembered({key: text for key, text in wanted.items() if key not in saved})
        if save and unsaved:
            self._journal.keep_vectors(self.identity, unsaved)
        found = saved | unsaved
        return np.stack([np.frombuffer(found[digest(text)], _STORED_AS) for text in texts])

    def cosines(self, entries: Sequence[Entry], query: Matrix) -> dict[str, float]:
        """By id. Nothing is written."""
        rows = self.embed([entry.text for entry in entries])
        return {entry.id: float(row @ query) for entry, row in zip(entries, rows, strict=True)}

    def save(self, texts: list[str]) -> None:
        """In batches, so that memory stays small and a failure loses little."""
        for start in range(0, len(texts), _SAVED_AT_ONCE):
            self.embed(texts[start : start + _SAVED_AT_ONCE], save=True)

    def fresh(self, texts: list[str]) -> Matrix:
        """Straight from the embedder."""
        rows = self._embedder.embed([storable(text) for text in texts]).astype(_STORED_AS)
        known = self._journal.any_vector(self.identity)
        if known and len(known) != rows[0].nbytes:
            raise ServiceError(
                f"the embedder {self._embedder.model} now gives {rows.shape[1]} dimensions, not "
                f"{len(known) // rows.itemsize}: serve the new model under a new name, and give "
                f"that to {OPTION}"
            )
        return rows

    def _remembered(self, wanted: dict[str, str]) -> dict[str, bytes]:
        """Threads embed different texts side by side, and wait for each other on the same text."""
        with self._lock:
            mine = [key for key in wanted if key not in self._recent]
            futures = {key: self._recent.pop(key, Future()) for key in wanted}
            self._recent.update(futures)
        try:
            rows = self.fresh([wanted[key] for key in mine]) if mine else ()
        except BaseException as error:  # Whatever it is, the threads that wait must hear of it.
            with self._lock:
                for key in mine:
                    self._recent.pop(key, None)
                    futures[key].set_exception(error)
            raise
        for key, row in zip(mine, rows, strict=True):
            futures[key].set_result(row.tobytes())
        return {key: future.result() for key, future in futures.items()}
