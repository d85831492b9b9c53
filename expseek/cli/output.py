"""Terminal output. Text from models and pages is never read as markup or as control codes."""

import json
import re
import sys
from contextlib import AbstractContextManager, redirect_stdout
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return _CONTROL.sub("", text)


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def output_kept_clean() -> AbstractContextManager[object]:
    """Meanwhile, what a user's own code prints goes to standard error."""
    return redirect_stdout(sys.stderr)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, ensure_ascii=False, indent=2, allow_nan=False).encode())


def print_result(document: object, text: str, as_json: bool) -> None:
    if as_json:
        print_json(document)
    else:
        click.echo(printable(text))
