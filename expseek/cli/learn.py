"""expseek learn"""

from pathlib import Path

import click

from expseek.cli.options import limit_option, with_settings
from expseek.errors import InputError
from expseek.settings import Settings

_ROLLOUTS = 5


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="TASKS...")
@click.option(
    "--from-traces",
    is_flag=True,
    help="The paths are saved runs, ours or the ExpSeek authors'. Default: those under --home.",
)
@click.option("--only", type=click.Choice(["banks", "skills"]), help="Learn for one paper alone.")
@click.option(
    "--rollouts",
    type=click.IntRange(1, 100),
    default=_ROLLOUTS,
    show_default=True,
    help="Runs of each task.",
)
@limit_option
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
    limit: int | None,
    held_out: Path | None,
    review: bool,
    settings: Settings,
    as_json: bool,
) -> None:
    """Build banks, bands, experiences and skills from tasks or from saved runs."""
    if not paths and not from_traces:
        raise InputError("name a task file, or use --from-traces")
    from expseek.cli.learn_report import confirmed, print_report
    from expseek.cli.progress import job_progress
    from expseek.evaluation.rollouts import Bench
    from expseek.evaluation.saved_runs import read_runs
    from expseek.evaluation.tasks import read_tasks
    from expseek.learning.cases import by_question
    from expseek.learning.job import learn_from
    from expseek.learning.learner import PARTS

    tasks, runs = [], []
    if from_traces:
        folders = [path for path in paths or [settings.home / "traces"] if path.exists()]
        groups = by_question(read_runs(folders, settings.model))[:limit]
        runs = [run for group in groups for run in group]
        if not any("grade" in run for run in runs):
            raise InputError("none of these runs is graded: mark some with `expseek feedback`")
    else:
        tasks = [task for path in paths for task in read_tasks(path)][:limit]
    held_out_tasks = read_tasks(held_out) if held_out else []
    with job_progress() as progress:
        bench = Bench(settings, progress)
        result = learn_from(
            bench, tasks, runs, rollouts, [only] if only else PARTS, held_out_tasks, review=review
        )
    knowledge = bench.agent.knowledge
    if result.proposal and review and confirmed(result):
        knowledge.accept(result.proposal)
        result.proposal = None
    print_report(result, knowledge.snapshot(), progress, as_json)
