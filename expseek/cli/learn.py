"""expseek learn"""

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
@agent_option
@metric_option
@limit_option
@fresh_option
@click.option(
    "--validate",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="TASKS",
    help="Adopt what is learned only if it does no worse on these tasks.",
)
@click.option("--review", is_flag=True, help="Show the changes, and ask before adopting them.")
@with_settings()
def learn(paths: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Build banks, bands, experiences and skills from tasks or from saved runs."""
    from expseek.cli.reports import Terminal
    from expseek.jobs import learning

    learning.learn(paths, reporter=Terminal(as_json), **options)
