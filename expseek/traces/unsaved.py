"""Stands in for the folder of traces where a run must leave no file."""

from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from expseek.settings import StepKind
from expseek.traces.format import Trace, encode, parse_trace
from expseek.traces.store import TraceStore

_RUNS_AT_ONCE = 10_000
_STEPS_REMEMBERED = 5000
# Not 0, so that a run that goes on with traces switched on begins a whole trace of its own.
_ANY_SIZE = 1


class HeldTraces(TraceStore):
    """Keeps each run in memory until it is taken."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._held: dict[str, bytearray] = {}

    def size(self, run_id: str) -> int:
        return len(self._held.get(run_id, b""))

    def append(self, run_id: str, *updates: dict[str, Any]) -> int:
        lines = self._held.setdefault(run_id, bytearray())
        lines.extend(encode(run_id, list(updates), starts=not lines))
        return len(lines)

    def index(self, *run_ids: str) -> None:
        """There is no file to index."""

    def take(self, run_id: str) -> Trace:
        return parse_trace(bytes(self._held.pop(run_id)), run_id)


class NoTraces(TraceStore):
    """Keeps only the entropies that provisional bands need, in memory."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._models = LRUCache[str, str](_RUNS_AT_ONCE)
        self._guided = LRUCache[str, int](_RUNS_AT_ONCE)
        self._entropies = deque[tuple[tuple[str | None, int, str], float]](maxlen=_STEPS_REMEMBERED)

    def size(self, run_id: str) -> int:
        return _ANY_SIZE

    def get(self, run_id: str, size: int | None = None) -> Trace | None:
        return None

    def append(self, run_id: str, *updates: dict[str, Any]) -> int:
        with self._turn:
            for update in updates:
                if "run" in update:
                    self._models[run_id] = update["run"]["model"]
                if "step" in update:
                    self._measure(run_id, update["step"])
        return _ANY_SIZE

    def save(self, trace: Mapping[str, Any]) -> None:
        """Nothing is saved."""

    def index(self, *run_ids: str) -> None:
        """There is no file to index."""

    def recent_entropies(
        self, model: str, top_logprobs: int, kind: StepKind, limit: int
    ) -> list[float]:
        wanted = model, top_logprobs, kind
        with self._turn:
            recent = [entropy for origin, entropy in reversed(self._entropies) if origin == wanted]
        if self.folder.is_dir():
            recent += super().recent_entropies(*wanted, limit)
        return recent[:limit]

    def _measure(self, run_id: str, changes: dict[str, Any]) -> None:
        """Guidance shifts the next step's entropy, so that step is left out."""
        is_measured = changes.get("entropy") is not None and "kind" in changes
        if is_measured and self._guided.get(run_id) != changes["index"] - 1:
            origin = self._models.get(run_id), changes["top_logprobs"], changes["kind"]
            self._entropies.append((origin, changes["entropy"]))
        if changes.get("guidance"):
            self._guided[run_id] = changes["index"]
