"""expseek learn"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from expseek.cli.options import (
    fresh_option,
    limit_option,
    metric_option,
    rollouts_option,
    tools_option,
    with_settings,
)
from expseek.errors import InputError
from expseek.settings import Settings

if TYPE_CHECKING:
    from expseek.evaluation.tasks import Task
    from expseek.traces import Trace


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="TASKS...")
@click.option(
    "--from-traces",
    is_flag=True,
    help="The paths are saved runs, ours or the ExpSeek authors'. Default: those under --home.",
)
@click.option(
    "--only", type=click.Choice(["banks", "skills", "examples"]), help="Learn that part alone."
)
@rollouts_option(5)
@tools_option
@metric_option
@limit_option
@fresh_option
@click.option(
    "--validate",
    "held_out",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="TASKS",
    help="Adopt what is learned only if it does no worse on these tasks.",
)
@click.option("--review", is_flag=True, help="Show the changes, and ask before adopting them.")
@with_settings()
def learn(
    paths: tuple[Path, ...],
    from_traces: bool,
    only: str | None,
    rollouts: int,
    tools: str | None,
    metric: str | None,
    limit: int | None,
    fresh: bool,
    held_out: Path | None,
    review: bool,
    settings: Settings,
    as_json: bool,
) -> None:
    """Build banks, bands, experiences and skills from tasks or from saved runs."""
    if not paths and not from_traces:
        raise InputError("name a task file, or use --from-traces")
    from expseek.cli.progress import job_progress
    from expseek.cli.reports import confirmed, print_learning
    from expseek.evaluation.own_parts import own_parts
    from expseek.evaluation.rollouts import Bench
    from expseek.evaluation.tasks import read_tasks
    from expseek.learning.job import learn_from
    from expseek.learning.learner import PARTS

    runs = _saved_runs(paths or _in_home(settings), settings, limit) if from_traces else []
    tasks = (
        []
        if from_traces
        else [task for path in paths for task in _tasks(path, bool(metric))][:limit]
    )
    held_out_tasks = read_tasks(held_out, has_metric=bool(metric)) if held_out else []
    if held_out and not (metric or held_out_tasks[0].answers):
        raise InputError(f"--validate: {held_out} has no answers to grade against")
    with job_progress() as progress:
        bench = Bench(settings, progress, fresh=fresh, own=own_parts(tools, metric))
        result = learn_from(
            bench, tasks, runs, rollouts, [only] if only else PARTS, held_out_tasks, review=review
        )
    knowledge = bench.agent.knowledge
    if result.proposal and review and confirmed(result):
        knowledge.accept(result.proposal)
        result.proposal = None
    print_learning(result, knowledge.snapshot(), progress, bench.finish(), as_json)
    result.report.check_scored()


def _tasks(path: Path, has_metric: bool) -> list["Task"]:
    from expseek.evaluation.tasks import read_tasks

    tasks = read_tasks(path, has_metric=has_metric)
    if not (has_metric or tasks[0].answers):
        click.echo(f"{path} has no 'answer' column, so its runs are graded by agreement.", err=True)
    return tasks


def _in_home(settings: Settings) -> tuple[Path, ...]:
    """An evaluation's tasks are held out, so of its runs only those with feedback teach."""
    from expseek.traces.home import SavedRuns

    own, *arms = SavedRuns(settings.home).stores()
    marked = (
        arm.path(run.run_id)
        for arm in arms
        for run in arm.summaries()
        if run.graded_by == "feedback"
    )
    return own.folder, *marked


def _saved_runs(paths: tuple[Path, ...], settings: Settings, limit: int | None) -> list["Trace"]:
    """`limit` counts only the questions that have a graded run."""
    from expseek.evaluation.saved_runs import read_runs
    from expseek.learning.cases import by_question

    runs = read_runs([path for path in paths if path.exists()], settings.model)
    graded = [group for group in by_question(runs) if any("grade" in run for run in group)]
    if not graded:
        raise InputError("no saved run is graded: mark some with `expseek feedback`")
    return [run for group in graded[:limit] for run in group] if limit else runs
