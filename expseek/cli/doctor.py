"""expseek doctor"""

import click

from expseek.cli.options import with_settings
from expseek.cli.output import print_json, printable
from expseek.settings import Settings

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@with_settings()
def doctor(settings: Settings, as_json: bool) -> int:
    """Check the models, logprobs, tools and store, and say how to fix what fails."""
    from expseek.cli.checks import run_checks

    checks = []
    for check in run_checks(settings):
        checks.append(check)
        if not as_json:
            status = click.style(f"{check.status:<8}", _COLOURS[check.status])
            click.echo(f"{status}{check.name}: {printable(check.detail)}")
    healthy = all(check.status != "failed" for check in checks)
    if as_json:
        print_json({"ok": healthy, "checks": [check._asdict() for check in checks]})
    return 0 if healthy else 1
