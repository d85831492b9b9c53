"""Asks the person at the terminal what to do at a gate."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

_OFFERED = "Enter accepts, e edits, w writes your own, n drops it, q quits"
_CALM = "Enter goes on, w writes guidance, q quits"


def choose_guidance(pause: dict[str, Any]) -> bool | str:
    """What to resume the graph's pause with. Standard output stays clear for the result."""
    guidance = pause["guidance"]
    if problem := pause.get("problem"):
        click.echo(f"  {problem}", err=True)
    while True:
        choice = _read(_OFFERED if guidance else _CALM).lower()
        if choice == "q":
            raise click.Abort
        if choice in ("", "n"):
            return not choice
        if choice == "w" and (text := _read("Your guidance")):
            return text
        if choice == "e" and guidance and (edited := _edit(guidance["text"])) is not None:
            return edited or False


def _read(prompt: str) -> str:
    with redirect_stdout(sys.stderr):
        return str(click.prompt(f"  {prompt}", default="", show_default=False, err=True)).strip()


def _edit(text: str) -> str | None:
    """None when the editor failed or saved nothing."""
    try:
        edited = click.edit(text)
    except click.ClickException as error:
        click.echo(f"  {error.message}: set EDITOR, or write the guidance with w", err=True)
        return None
    return edited and edited.strip()
