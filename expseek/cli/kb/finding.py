"""expseek kb list and search"""

from typing import TYPE_CHECKING, Any

import click

from expseek.cli.kb.common import KINDS, heading, open_knowledge, row, store_settings
from expseek.cli.output import print_json, printable
from expseek.settings import Settings

if TYPE_CHECKING:
    from expseek.knowledge import Entry

_kind_option = click.option("--kind", type=KINDS, help="Only this collection.")


@click.command("list")
@_kind_option
@store_settings
def list_entries(kind: Any, settings: Settings, as_json: bool) -> None:
    """List the entries."""
    _print([(entry, {}) for entry in open_knowledge(settings).snapshot().entries(kind)], as_json)


@click.command()
@click.argument("text")
@_kind_option
@click.option("--limit", type=click.IntRange(1, 1000), default=10, help="The most entries.")
@store_settings
def search(text: str, kind: Any, limit: int, settings: Settings, as_json: bool) -> None:
    """Find the entries nearest in meaning to TEXT."""
    matches = open_knowledge(settings).snapshot().search(text, kind, limit)
    _print([(entry, {"score": round(score, 4)}) for entry, score in matches], as_json)


def _print(entries: list[tuple["Entry", dict[str, float]]], as_json: bool) -> None:
    if as_json:
        print_json([row(entry) | figures for entry, figures in entries])
        return
    for entry, figures in entries:
        click.echo(heading(entry, *(f"{figure:.2f}" for figure in figures.values())))
        click.echo(printable(entry.text) + "\n")
    if not entries:
        click.echo("No entries.", err=True)
