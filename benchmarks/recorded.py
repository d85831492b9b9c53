"""The ExpSeek authors' released runs and banks, which are not part of this repository."""

from pathlib import Path

from benchmarks.rig import Rig
from expseek.evaluation.saved_runs import read_runs
from expseek.settings import DEFAULT_EMBEDDER, Settings
from expseek.traces import Trace

NO_DATA = "no recorded runs and bank under --data"


def bank_file(rig: Rig) -> Path:
    return rig.data / "banks" / "EXP-KB.json"


def recording_settings(rig: Rig) -> Settings:
    """With the real embedder, because what goes into a prompt depends on meaning."""
    return rig.settings(keep=1).changed(embedding_model=rig.size(DEFAULT_EMBEDDER, "random"))


def recorded_runs(rig: Rig, model: str = "agent", *, quick: int | None = 1) -> list[Trace]:
    """Empty if the data is absent, and only the first `quick` in a quick run."""
    folder = rig.data / "recorded-rollouts"
    present = folder.is_dir() and bank_file(rig).is_file()
    return read_runs([folder], model)[: rig.size(None, quick)] if present else []
