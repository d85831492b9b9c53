"""Progress and token use of a long job, on standard error."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn

from expseek.models.meter import Meter, metered
from expseek.text import counted

_SECONDS_BETWEEN_LINES = 10


class JobProgress:
    """Bars on a terminal; elsewhere a line now and then."""

    def __init__(self, bars: Progress, meter: Meter) -> None:
        self.meter = meter
        self._bars = bars
        self._stages: dict[str, TaskID] = {}
        self._lock = threading.Lock()
        self._last_line = 0.0

    def expect(self, stage: str, count: int) -> None:
        with self._lock:
            if stage not in self._stages:
                self._stages[stage] = self._bars.add_task(stage, total=0, cost="")
            task = self._bars.tasks[self._stages[stage]]
            self._bars.update(task.id, total=(task.total or 0) + count)

    def advance(self, stage: str) -> None:
        with self._lock:
            for other in self._stages.values():
                self._bars.update(other, cost="")
            task = self._bars.tasks[self._stages[stage]]
            self._bars.update(task.id, advance=1, cost=self.cost())
            due = task.finished or time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES
            if due and self._bars.disable:
                self._last_line = time.monotonic()
                line = f"{stage}: {task.completed:.0f}/{task.total:.0f}; {self.cost()}"
                self._bars.console.print(line, soft_wrap=True)

    def cost(self) -> str:
        paid = self.meter.paid
        replayed = self.meter.usage["model_calls"] - paid["model_calls"]
        tokens = paid["input_tokens"] + paid["output_tokens"]
        spent = f"{counted(paid['model_calls'], 'call')}, {counted(tokens, 'token')}"
        return f"{spent}, {counted(replayed, 'call')} replayed"


@contextmanager
def job_progress(*, is_shown: bool) -> Iterator[JobProgress]:
    screen = Console(stderr=True, markup=False, emoji=False, highlight=False, quiet=not is_shown)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bars = Progress(
        "{task.description}",
        *columns,
        "{task.fields[cost]}",
        console=screen,
        disable=not (is_shown and screen.is_terminal),
    )
    with metered() as meter, bars:
        yield JobProgress(bars, meter)
