"""expseek eval"""

from pathlib import Path
from typing import Any

import click

from expseek.cli.options import (
    agent_option,
    fresh_option,
    limit_option,
    metric_option,
    rollouts_option,
    tools_option,
    with_settings,
)


@click.command("eval")
@click.argument("tasks", type=click.Path(path_type=Path))
@click.option(
    "--arms",
    default="none,full",
    show_default=True,
    help="Any of none, full, unlearned, paper, process-only, answer-only, no-bank, retrieval, "
    "always, judge and skills-only, separated by commas.",
)
@click.option(
    "--by",
    multiple=True,
    metavar="COLUMN",
    help="Also report each value of this column apart. Repeatable.",
)
@tools_option
@agent_option
@metric_option
@limit_option
@fresh_option
@rollouts_option(1)
@click.option(
    "--csv",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write every run to this spreadsheet.",
)
@with_settings()
def evaluate(tasks: Path, as_json: bool, **options: Any) -> None:
    """Compare variants of the agent on a file of questions and answers."""
    from expseek.cli.reports import Terminal
    from expseek.jobs import evaluating

    evaluating.evaluate(tasks, reporter=Terminal(as_json), **options)
