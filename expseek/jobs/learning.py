"""`expseek learn`"""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from expseek.errors import InputError
from expseek.evaluation.own_agent import HostAgent
from expseek.evaluation.own_metric import Metric
from expseek.evaluation.own_parts import own_parts
from expseek.evaluation.rollouts import Bench
from expseek.evaluation.saved_runs import read_runs
from expseek.evaluation.tasks import Task, TaskSource, read_tasks
from expseek.jobs.arguments import check_counts
from expseek.jobs.reporter import Document, Reporter, as_json
from expseek.knowledge import ENTRY_KINDS, Snapshot
from expseek.learning.calibration.reporting import as_document
from expseek.learning.cases import by_question
from expseek.learning.job import Result, learn_from
from expseek.learning.learner import PARTS
from expseek.settings import STEP_KINDS, Settings
from expseek.toolbox import Tools
from expseek.traces import Trace
from expseek.traces.home import SavedRuns

_log = logging.getLogger(__name__)

RUN_COUNTS = ("right", "wrong", "unscored", "ungraded")


def learn(
    tasks: TaskSource | Iterable[str | os.PathLike[str]] = (),
    *,
    tools: Tools | str | None = None,
    agent: HostAgent | str | None = None,
    metric: Metric | str | None = None,
    settings: Settings | None = None,
    from_traces: bool = False,
    only: str | None = None,
    rollouts: int = 5,
    limit: int | None = None,
    fresh: bool = False,
    validate: TaskSource | None = None,
    review: bool = False,
    progress: bool = True,
    reporter: Reporter | None = None,
) -> Document:
    """Learns from task files, a list of dicts or, with `from_traces`, saved runs.

    The arguments are the options of `expseek learn`, and the result is what `--json` prints.
    With `review`, what is learned is left as a proposal.
    """
    check_counts(rollouts, limit)
    if only not in (None, *PARTS):
        raise InputError(f"--only: choose from {', '.join(PARTS)}")
    reporter, sources, has_metric = reporter or Reporter(), _sources(tasks), metric is not None
    if not (sources or from_traces):
        raise InputError("name a task file, or use --from-traces")
    if from_traces and validate is None and (has_metric or tools is not None):
        raise InputError("saved runs keep their tools and grades: drop --tools and --metric")
    chosen = [] if from_traces else _tasks(sources, has_metric)[:limit]
    held_out = [] if validate is None else read_tasks(validate, has_metric=has_metric)
    if held_out and not (has_metric or held_out[0].answers):
        raise InputError("--validate: its tasks have no answers to grade against")
    with reporter.working(is_shown=progress) as working:
        own = own_parts(tools, agent, metric, *(task.question for task in (chosen or held_out)[:1]))
        settings = own.settings(settings)
        runs = _saved_runs(sources, settings, limit) if from_traces else []
        bench = Bench(settings, working, fresh=fresh, own=own)
        parts = [only] if only else PARTS
        result = learn_from(bench, chosen, runs, rollouts, parts, held_out, review=review)
    knowledge = bench.agent.knowledge
    if result.proposal and review and reporter.confirms(result):
        knowledge.accept(result.proposal)
        result.proposal = None
    stored = knowledge.snapshot()
    report = {**_document(result, stored), "usage": working.meter.paid, **bench.finish()}
    reporter.learned(report, result, stored, working.cost())
    result.report.check_scored()
    return as_json(report)


def _sources(tasks: Any) -> list[Any]:
    """Each path, or else the one list of dicts."""
    if isinstance(tasks, str | Mapping) or not isinstance(tasks, Iterable):
        return [tasks]
    items = list(tasks)
    return items if all(isinstance(each, str | os.PathLike) for each in items) else [items]


def _tasks(sources: list[Any], has_metric: bool) -> list[Task]:
    found = []
    for source in sources:
        tasks = read_tasks(source, has_metric=has_metric)
        if not (has_metric or tasks[0].answers):
            name = "The list" if isinstance(source, list) else source
            _log.warning("%s has no 'answer' column, so its runs are graded by agreement.", name)
        found += tasks
    return found


def _saved_runs(sources: list[Any], settings: Settings, limit: int | None) -> list[Trace]:
    """`limit` counts only the questions that have a graded run."""
    if not all(isinstance(each, str | os.PathLike) and Path(each).exists() for each in sources):
        raise InputError("--from-traces: expected the paths of saved runs")
    paths = list(map(Path, sources)) or _in_home(settings)
    runs = read_runs([path for path in paths if path.exists()], settings.model)
    graded = [group for group in by_question(runs) if any("grade" in run for run in group)]
    if not graded:
        raise InputError("no saved run is graded: mark some with `expseek feedback`")
    return [run for group in graded[:limit] for run in group] if limit else runs


def _in_home(settings: Settings) -> list[Path]:
    """An evaluation's tasks are held out, so of its runs only those with feedback teach."""
    own, *arms = SavedRuns(settings.home).stores()
    marked = (
        arm.path(run.run_id)
        for arm in arms
        for run in arm.summaries()
        if run.graded_by == "feedback"
    )
    return [own.folder, *marked]


def _document(result: Result, stored: Snapshot) -> Document:
    report = result.report
    fits: dict[str, dict[str, Any]] = {}
    for each in report.calibrations:
        fits.setdefault(each.model, {})[each.kind] = as_document(each)
    return {
        "runs": {name: report.runs[name] for name in (*RUN_COUNTS, "provisional")},
        "learned": report.learned,
        "unusable": report.unusable,
        "failures": report.failures,
        "held": report.held,
        "calibration": next(iter(fits.values()), {}),
        "calibration_by_model": fits,
        "validation": result.validation,
        "proposal": result.proposal,
        "revision": stored.revision,
        "entries": {kind: stored.count(kind) for kind in ENTRY_KINDS},
        "topics": {kind: len(stored.topics(kind)) for kind in STEP_KINDS},
    }
