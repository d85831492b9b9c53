"""Opens an entry in the user's editor."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

import click
import yaml

from expseek.errors import InputError
from expseek.knowledge import Entry
from expseek.knowledge.database import store_errors
from expseek.knowledge.formats.files import naming, parse_fields, read_text
from expseek.private import make_folder

_NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


@contextmanager
def edited_fields(entry: Entry, folder: Path) -> Iterator[dict[str, str]]:
    """If the block fails, the file stays and the error names it, so that no typing is lost."""
    names = entry.content_fields()
    text = "".join(f"{name}: {_block(entry.content[name])}" for name in names)
    with store_errors(folder):
        make_folder(folder)
        with NamedTemporaryFile(suffix=".yaml", dir=folder, delete=False) as file:
            file.write(text.encode())
    with naming(f"your edit, kept in {file.name}"):
        try:
            click.edit(filename=file.name)
        except click.ClickException as error:
            raise InputError(f"{error.message}: check $VISUAL and $EDITOR") from None
        yield dict.fromkeys(names, "") | parse_fields(read_text(Path(file.name)), names)
    Path(file.name).unlink()


def _block(value: str) -> str:
    """In a YAML block, a colon or a # is only text. PyYAML writes none for a tab or an emoji."""
    if _NEEDS_ESCAPE.search(value):
        return yaml.safe_dump(value, default_style='"', allow_unicode=True)
    return "|\n" + "".join(f"  {line}\n" if line else "\n" for line in value.split("\n"))
