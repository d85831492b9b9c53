"""Saved runs, and an index of them."""

from expseek.traces.format import (
    FORMAT,
    VERSION,
    Grade,
    Trace,
    TracedStep,
    answer_grades,
    new_run_id,
    read_trace,
)
from expseek.traces.index import Outcome, RunSummary
from expseek.traces.store import TraceStore

__all__ = [
    "FORMAT",
    "VERSION",
    "Grade",
    "Outcome",
    "RunSummary",
    "Trace",
    "TraceStore",
    "TracedStep",
    "answer_grades",
    "new_run_id",
    "read_trace",
]
