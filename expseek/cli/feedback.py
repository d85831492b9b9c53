"""expseek feedback"""

import click

from expseek.cli.options import run_argument, with_settings
from expseek.cli.output import print_json
from expseek.errors import InputError
from expseek.settings import Settings


@click.command()
@run_argument
@click.option("--good", is_flag=True, help="The run's answer was right.")
@click.option("--bad", is_flag=True, help="The run's answer was wrong.")
@click.option("--answer", help="The right answer, which also grades the run's other answers.")
@with_settings("home")
def feedback(
    run: str, good: bool, bad: bool, answer: str | None, settings: Settings, as_json: bool
) -> None:
    """Mark a saved run as good or bad, for learn --from-traces."""
    if good == bad:
        raise InputError("give either --good or --bad")
    from expseek.feedback import give_feedback
    from expseek.traces.home import SavedRuns

    _, run_id = SavedRuns(settings.home).find(run)
    grade = give_feedback(run_id, good=good, answer=answer, settings=settings)
    if as_json:
        print_json({"run_id": run_id, "grade": grade})
    else:
        click.echo(f"Marked {run_id} as {'good' if good else 'bad'}.")
