"""expseek kb"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from expseek.cli.options import with_settings
from expseek.cli.output import print_json, printable
from expseek.errors import InputError
from expseek.settings import Settings

if TYPE_CHECKING:
    from expseek.knowledge import Entry, KnowledgeBase

_store_settings = with_settings("home", "embedding_model", "embedding_base_url")
_kind_option = click.option(
    "--kind",
    type=click.Choice(["process", "answer", "experience", "skill"], case_sensitive=False),
    help="Only this collection.",
)


@click.group()
def kb() -> None:
    """Look into the knowledge base, and add to it."""


@kb.command("list")
@_kind_option
@_store_settings
def list_entries(kind: Any, settings: Settings, as_json: bool) -> None:
    """List the entries."""
    _print([_row(entry) for entry in _open(settings).snapshot().entries(kind)], as_json)


@kb.command()
@click.argument("text")
@_kind_option
@click.option("--limit", type=click.IntRange(1, 1000), default=10, help="The most entries.")
@_store_settings
def search(text: str, kind: Any, limit: int, settings: Settings, as_json: bool) -> None:
    """Find the entries nearest in meaning to TEXT."""
    if not text.strip():
        raise InputError("the search text is empty")
    matches = _open(settings).snapshot().search(text, kind, limit)
    _print([{**_row(match.entry), "score": round(match.score, 4)} for match in matches], as_json)


@kb.command("import")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@_store_settings
def import_entries(path: Path, settings: Settings, as_json: bool) -> None:
    """Add the banks in PATH, a file in the ExpSeek authors' format."""
    from expseek.knowledge import import_file

    done = import_file(_open(settings), path)
    if as_json:
        print_json({"added": done.added, "unchanged": done.unchanged, "revision": done.revision})
    else:
        click.echo(f"{done.added} added, {done.unchanged} already there; revision {done.revision}")


def _open(settings: Settings) -> "KnowledgeBase":
    from expseek.knowledge import KnowledgeBase

    return KnowledgeBase(settings)


def _row(entry: "Entry") -> dict[str, Any]:
    return {**entry.model_dump(mode="json"), "text": entry.text}


def _print(rows: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        print_json(rows)
        return
    for row in rows:
        score = f", {row['score']:.2f}" if "score" in row else ""
        click.secho(printable(f"{row['id']} ({row['kind']}, {row['origin']}{score})"), bold=True)
        click.echo(printable(row["text"]) + "\n")
    if not rows:
        click.echo("No entries.", err=True)
