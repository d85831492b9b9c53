"""expseek eval"""

from pathlib import Path
from typing import Any

import click

from expseek.cli.options import limit_option, with_settings
from expseek.cli.output import print_json
from expseek.settings import Settings


@click.command("eval")
@click.argument("tasks", type=click.Path(path_type=Path))
@click.option(
    "--arms",
    default="none,full",
    show_default=True,
    help="Any of none, full, paper, process-only, answer-only, no-bank, retrieval, always, judge "
    "and skills-only, separated by commas.",
)
@limit_option
@click.option("--rollouts", type=click.IntRange(1, 100), default=1, help="Runs of each task.")
@click.option(
    "--csv",
    "table",
    type=click.File("w", "utf-8-sig", lazy=True, atomic=True),
    help="Also write every run to this spreadsheet.",
)
@with_settings()
def evaluate(
    tasks: Path,
    arms: str,
    limit: int | None,
    rollouts: int,
    table: Any,
    settings: Settings,
    as_json: bool,
) -> None:
    """Compare variants of the agent on a file of questions and answers."""
    from expseek.evaluation.tasks import read_tasks

    chosen = read_tasks(tasks)[:limit]
    from expseek.cli.progress import job_progress
    from expseek.cli.tables import print_evaluation, write_runs
    from expseek.evaluation.arms import BASELINE, arm_runners, compare
    from expseek.evaluation.metrics import paired_difference, summarise
    from expseek.evaluation.rollouts import Bench
    from expseek.traces import new_run_id

    folder = settings.home / "evaluations" / new_run_id()
    with job_progress() as progress:
        bench = Bench(settings, progress)
        runners = arm_runners(bench, arms.lower().replace(",", " ").split())
        outcomes = compare(bench, runners, chosen, rollouts, folder)
    figures = {arm: summarise(runs) for arm, runs in outcomes.items()}
    for arm, runs in outcomes.items():
        compared = BASELINE in outcomes and arm != BASELINE
        figures[arm]["difference"] = (
            paired_difference(runs, outcomes[BASELINE]) if compared else None
        )
    report = {"arms": figures, "usage": progress.meter.paid, "traces": str(folder)}
    with (folder / "report.json").open("w", encoding="utf-8") as file:
        print_json(report, file)
    if as_json:
        print_json(report)
    else:
        print_evaluation(figures)
        click.echo(f"Cost: {progress.cost()}\nTraces and report: {folder}")
    if table:
        write_runs(outcomes, table)
