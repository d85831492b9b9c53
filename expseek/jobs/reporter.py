"""How a job speaks to whoever started it."""

import json
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from expseek.jobs.progress import JobProgress, job_progress

if TYPE_CHECKING:
    from expseek.knowledge import Snapshot
    from expseek.learning.job import Result

Document = dict[str, Any]


class Reporter:
    """Shows progress and nothing else. The command line's also prints, and asks."""

    def working(self, *, is_shown: bool) -> AbstractContextManager[JobProgress]:
        return job_progress(is_shown=is_shown)

    def confirms(self, result: "Result") -> bool:
        """Whether to adopt what awaits review."""
        return False

    def learned(self, report: Document, result: "Result", stored: "Snapshot", cost: str) -> None:
        """Called before a job that scored nothing raises."""

    def evaluated(self, report: Document, cost: str) -> None:
        """Likewise."""


def as_json(report: Document) -> Document:
    plain: Document = json.loads(json.dumps(report))
    return plain
