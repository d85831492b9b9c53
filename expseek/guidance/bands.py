"""Chooses a run's entropy bands: the user's, else calibrated ones, else provisional ones."""

import numpy as np

from expseek.knowledge import Snapshot
from expseek.models.entropy import SIGNALS
from expseek.records import Band, Bands
from expseek.settings import STEP_KINDS, Settings, StepKind
from expseek.traces import TraceStore

_LEAST_STEPS = 10
_RECENT_STEPS = 500
_PROVISIONAL_QUANTILES = (0.6, 0.9)  # Fires on about a quarter of steps like the earlier ones.


def choose_bands(
    settings: Settings, model: str, top_logprobs: int, knowledge: Snapshot, traces: TraceStore
) -> Bands:
    def choose(kind: StepKind) -> Band | None:
        if kind in settings.band:
            lower, upper = settings.band[kind]
            return Band(lower=lower, upper=upper, signal="mean", origin="band")
        stored = knowledge.calibration(model, top_logprobs, kind, settings.method)
        stored = stored or knowledge.calibration(model, top_logprobs, kind, "paper")
        if stored is None or stored.signal not in SIGNALS:
            return _provisional(traces.recent_entropies(model, top_logprobs, kind, _RECENT_STEPS))
        if not stored.usable or stored.lower is None or stored.upper is None:
            return None
        return Band(
            lower=stored.lower, upper=stored.upper, signal=stored.signal, origin="calibrated"
        )

    return {kind: band for kind in STEP_KINDS if (band := choose(kind))}


def _provisional(entropies: list[float]) -> Band | None:
    if len(entropies) < _LEAST_STEPS:
        return None
    lower, upper = np.quantile(entropies, _PROVISIONAL_QUANTILES).tolist()
    return Band(lower=lower, upper=upper, signal="mean", origin="provisional")
