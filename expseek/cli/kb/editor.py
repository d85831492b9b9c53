"""Opens an entry in the user's editor."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

import click
import yaml

from expseek.knowledge import Entry
from expseek.knowledge.formats.files import naming, parse_fields, read_text


@contextmanager
def edited_fields(entry: Entry) -> Iterator[dict[str, str]]:
    """If the block fails, the file stays and the error names it, so that no typing is lost."""
    # In a YAML block, a colon or a # that the user types is only text.
    text = "".join(
        f"{name}: {yaml.safe_dump(entry.content[name], default_style='|', allow_unicode=True)}"
        for name in entry.content_fields()
    )
    with NamedTemporaryFile(prefix="expseek-", suffix=".yaml", delete=False) as file:
        file.write(text.encode())
    click.edit(filename=file.name)
    with naming(f"your edit, kept in {file.name}"):
        yield parse_fields(read_text(Path(file.name)))
    Path(file.name).unlink()
