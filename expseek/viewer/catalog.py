"""The runs and evaluations that a viewer can open: those of a home, or those under a path."""

import os
import threading
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from expseek.errors import ExpseekError, InputError
from expseek.evaluation.saved_runs import read_runs
from expseek.settings import Settings
from expseek.traces import RunSummary, Trace, TraceStore
from expseek.traces.format import SUFFIX
from expseek.traces.home import REPORT
from expseek.traces.index import newest_first, stamp_of, summary_of
from expseek.traces.store import complete

_HOME_MARK = "traces/index.sqlite"
MALFORMED = (LookupError, TypeError, AttributeError, ValueError)
"""What using a file raises when it is valid JSON in another shape."""


class Listed(NamedTuple):
    summary: RunSummary
    group: str
    """Its folder, relative to the catalog's root."""
    file_name: str


class Catalog:
    """A home is read through its indexes. Any other path is only read, and never written to."""

    def __init__(self, settings: Settings, path: Path | None = None) -> None:
        self.path = path
        self.root = settings.home if path is None else path if path.is_dir() else path.parent
        self.settings = settings.changed(home=_home_around(path) or settings.home)
        self._lock = threading.Lock()
        self._runs: dict[str, Listed] = {}
        self._by_file: dict[tuple[str, str, str | None], list[RunSummary]] = {}

    def runs(self) -> dict[str, Listed]:
        """By id, newest first, as the files are now."""
        with self._lock:
            found = {
                run.summary.run_id: run
                for run in (self._under(self.path) if self.path else self._in_home())
            }
            ordered = newest_first(run.summary for run in found.values())
            self._runs = {summary.run_id: found[summary.run_id] for summary in ordered}
            return self._runs

    def find(self, run_id: str) -> Listed:
        if found := self._runs.get(run_id) or self.runs().get(run_id):
            return found
        raise InputError(f"there is no run {run_id!r} in {self.path or self.root}")

    def stamp(self, run_id: str) -> str | None:
        return stamp_of(self._file(self.find(run_id)))

    def trace(self, run_id: str) -> Trace:
        run = self.find(run_id)
        file = self._file(run)
        traces = _traces_in(file, stamp_of(file))
        if len(traces) == 1:  # A home knows a run by its file's name.
            return {**traces[0], "run_id": run_id}
        for trace in traces:
            if trace["run_id"] == run_id:
                return trace
        raise InputError(f"the run {run_id} is no longer in {file}")

    def evaluations(self) -> dict[str, Path]:
        """Their folders by name, newest first. One that is still going has no report yet."""
        folders = {*self.root.glob("evaluations/*/")}
        if self.path and self.path.is_dir():
            folders |= {report.parent for report in self.path.rglob(REPORT)}
            folders |= {*self.path.glob("*/")} if self.path.name == "evaluations" else set()
        elif self.path:
            return {}
        return {folder.name: folder for folder in sorted(folders, reverse=True)}

    def group_of(self, folder: Path) -> str:
        return folder.relative_to(self.root).as_posix()

    def _file(self, run: Listed) -> Path:
        return self.root / run.group / run.file_name

    def _in_home(self) -> Iterator[Listed]:
        for folder in (*self.root.glob("evaluations/*/*/"), *self.root.glob("traces/")):
            group = self.group_of(folder)
            for summary in TraceStore(folder).summaries():
                yield Listed(summary, group, summary.run_id + SUFFIX)

    def _under(self, path: Path) -> Iterator[Listed]:
        known, self._by_file = self._by_file, {}
        alone: list[tuple[str, list[str], list[str]]] = [(str(self.root), [], [path.name])]
        for folder, _, names in os.walk(path) if path.is_dir() else alone:
            group = self.group_of(Path(folder))
            for name in sorted(names):
                file = Path(folder, name)
                if name.endswith(SUFFIX) or file == path:
                    key = group, name, stamp_of(file)
                    self._by_file[key] = known.get(key) or _summaries_in(file)
                    yield from (Listed(summary, group, name) for summary in self._by_file[key])


def locate(target: str | Path | None, settings: Settings) -> tuple[Catalog, str | None]:
    """The catalog for a run's id, the start of one, a file or a folder, and its sole run."""
    if target is None:
        return Catalog(settings), None
    path = os.path.expanduser(target)  # noqa: PTH111  Path's own raises for an unknown user.
    if not os.path.exists(path):  # noqa: PTH110  Path's own raises for a name that is too long.
        if os.sep in path or path.endswith(SUFFIX):
            raise InputError(f"there is no file or folder {target}")
        catalog = Catalog(settings)
        return catalog, complete(path, catalog.runs(), "run", "traces list")
    catalog = Catalog(settings, Path(path).resolve())
    runs = [run.summary for run in catalog.runs().values()]
    if not any(run.task for run in runs):
        raise InputError(runs[0].status if runs else f"there are no runs in {target}")
    return catalog, runs[0].run_id if len(runs) == 1 else None


def _home_around(path: Path | None) -> Path | None:
    """Runs keep their images and lessons in the home that they were saved in."""
    for folder in (path, *path.parents) if path else ():
        if folder == path and (folder / _HOME_MARK).exists():
            return folder
        if folder.name in ("traces", "evaluations") and (folder.parent / _HOME_MARK).exists():
            return folder.parent
    return None


@lru_cache(maxsize=8)
def _traces_in(file: Path, _stamp: str | None) -> list[Trace]:
    return read_runs([file], model="")


def _summaries_in(file: Path) -> list[RunSummary]:
    try:
        if file.exists() and not file.is_file():
            raise InputError(f"{file} is not a regular file")
        return [summary_of(trace["run_id"], trace) for trace in read_runs([file], model="")]
    except ExpseekError as error:
        problem = str(error)
    except MALFORMED:
        problem = f"{file} does not describe a run"
    return [RunSummary(file.name, status=problem)]
