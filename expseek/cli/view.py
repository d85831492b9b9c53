"""expseek view"""

import click

from expseek.cli.options import with_settings
from expseek.cli.output import print_json
from expseek.cli.traces import open_traces
from expseek.settings import Settings


@click.command()
@click.argument("run")
@with_settings("home")
def view(run: str, settings: Settings, as_json: bool) -> None:
    """Show a saved run."""
    store = open_traces(settings)
    print_json(store.get(store.resolve(run)))
