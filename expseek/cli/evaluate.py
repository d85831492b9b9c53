"""expseek eval"""

from pathlib import Path

import click

from expseek.cli.options import (
    fresh_option,
    limit_option,
    metric_option,
    rollouts_option,
    tools_option,
    with_settings,
)
from expseek.cli.output import print_json
from expseek.settings import Settings


@click.command("eval")
@click.argument("tasks", type=click.Path(path_type=Path))
@click.option(
    "--arms",
    "names",
    default="none,full",
    show_default=True,
    help="Any of none, full, unlearned, paper, process-only, answer-only, no-bank, retrieval, "
    "always, judge and skills-only, separated by commas.",
)
@tools_option
@metric_option
@limit_option
@fresh_option
@rollouts_option(1)
@click.option(
    "--csv",
    "table",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write every run to this spreadsheet.",
)
@with_settings()
def evaluate(
    tasks: Path,
    names: str,
    tools: str | None,
    metric: str | None,
    limit: int | None,
    fresh: bool,
    rollouts: int,
    table: Path | None,
    settings: Settings,
    as_json: bool,
) -> None:
    """Compare variants of the agent on a file of questions and answers."""
    from expseek.evaluation.tasks import read_tasks

    chosen = read_tasks(tasks, has_metric=bool(metric))[:limit]
    from expseek.cli.progress import job_progress
    from expseek.cli.reports import print_evaluation, print_job
    from expseek.evaluation import arms
    from expseek.evaluation.own_parts import own_parts
    from expseek.evaluation.rollouts import Bench

    if table:
        arms.check_destination(table, tasks.expanduser())
    with job_progress() as progress:
        bench = Bench(settings, progress, fresh=fresh, own=own_parts(tools, metric))
        folder = arms.new_folder(bench)
        runners = arms.arm_runners(bench, names.lower().replace(",", " ").split())
        outcomes = arms.compare(bench, runners, chosen, rollouts, folder)
    figures, job = arms.arm_figures(outcomes), bench.finish()
    report = {"arms": figures, "usage": progress.meter.paid, "traces": str(folder), **job}
    arms.save_report(report, folder)
    if as_json:
        print_json(report)
    else:
        print_evaluation(figures)
        print_job(job)
        click.echo(f"Cost: {progress.cost()}\nTraces and report: {folder}")
    if table:
        arms.write_runs(outcomes, table)
    arms.check_scored(outcomes)
