"""Every option, once: the command line, the environment and Studio are all derived from here."""

from expseek.settings.options import (
    DEFAULT_EMBEDDER,
    LOCAL,
    MOST_STEPS,
    RUN_OPTIONS,
    STORAGE_OPTIONS,
    Role,
    Settings,
    flag,
)
from expseek.settings.values import STEP_KINDS, StepKind

__all__ = [
    "DEFAULT_EMBEDDER",
    "LOCAL",
    "MOST_STEPS",
    "RUN_OPTIONS",
    "STEP_KINDS",
    "STORAGE_OPTIONS",
    "Role",
    "Settings",
    "StepKind",
    "flag",
]
