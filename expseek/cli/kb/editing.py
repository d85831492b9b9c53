"""expseek kb add, edit, pin, unpin and remove"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING

import click

from expseek.cli.kb.records import KINDS, open_knowledge, row, store_settings, stored_records
from expseek.cli.output import print_result
from expseek.errors import InputError
from expseek.private import make_folder
from expseek.settings import Settings, flag

if TYPE_CHECKING:
    from expseek.knowledge import Entry, KnowledgeBase

_FIELDS = {
    "condition": "Experience: when it applies.",
    "action": "Experience: what to do.",
    "topic": "Process or answer: the kind of mistake.",
    "behaviour": "Process or answer: what the agent did.",
    "mistake": "Process or answer: what was wrong with that.",
    "guidance": "Process or answer: what to do instead.",
    "name": "Skill: its name.",
    "description": "Skill: when to use it.",
    "body": "Skill: its Markdown.",
    "version": "Skill: its version.",
}
_ids_argument = click.argument("ids", nargs=-1, required=True, metavar="ID...")

_NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def _with_fields(command: click.Command) -> click.Command:
    """An option for each field of an entry. A setting of the same name gives up its flag."""
    for setting in command.params:
        if setting.name in _FIELDS:
            setting.opts = []
    command.params[:0] = [
        click.Option([flag(name), f"new_{name}"], help=text) for name, text in _FIELDS.items()
    ]
    return command


@_with_fields
@click.command()
@click.argument("text", required=False)
@click.option("--kind", type=KINDS, help="Default: skill with a skill's options, else experience.")
@store_settings
def add(
    text: str | None, kind: str | None, settings: Settings, as_json: bool, **options: str | None
) -> None:
    """Add an entry of your own, which learning never changes.

    TEXT is an experience's action, or with --kind a triplet's guidance or a skill's body.
    """
    from expseek.knowledge import control

    fields = _given(options)
    if kind is None and fields.keys() & {"topic", "behaviour", "mistake", "guidance"}:
        raise InputError("say which bank it is for: --kind process or --kind answer")
    kind = kind or ("skill" if fields.keys() & {"name", "description", "body"} else "experience")
    if text is not None:
        field = {"experience": "action", "skill": "body"}.get(kind, "guidance")
        if fields.setdefault(field, text) != text:
            raise InputError(f"give TEXT or {flag(field)}, but not both")
    knowledge = open_knowledge(settings)
    before = knowledge.snapshot()
    entry, revision = control.add(knowledge, kind, fields)
    text = f"{entry.id} is there already" if revision == before.revision else f"Added {entry.id}"
    print_result({**row(entry), "revision": revision}, f"{text}; revision {revision}.", as_json)


@_with_fields
@click.command()
@click.argument("id")
@store_settings
def edit(id: str, settings: Settings, as_json: bool, **options: str | None) -> None:
    """Reword an entry, by options or else in $EDITOR. Learning then never changes it."""
    from expseek.knowledge import control

    knowledge = open_knowledge(settings)
    (old,) = _entries(knowledge, (id,))
    if fields := _given(options):
        entry, revision = control.edit(knowledge, old, fields)
    else:
        with _edited_fields(old, settings.home / "knowledge" / "edits") as fields:
            entry, revision = control.edit(knowledge, old, fields)
    text = "Nothing changed." if entry == old else f"Edited {entry.id}; revision {revision}."
    print_result({**row(entry), "revision": revision}, text, as_json)


@click.command()
@_ids_argument
@store_settings
def pin(ids: tuple[str, ...], settings: Settings, as_json: bool) -> None:
    """Keep learning from changing or removing entries."""
    _pin(open_knowledge(settings), ids, as_json, pinned=True)


@click.command()
@_ids_argument
@store_settings
def unpin(ids: tuple[str, ...], settings: Settings, as_json: bool) -> None:
    """Let learning change entries again, unless you wrote or edited them."""
    _pin(open_knowledge(settings), ids, as_json, pinned=False)


@click.command()
@_ids_argument
@store_settings
def remove(ids: tuple[str, ...], settings: Settings, as_json: bool) -> None:
    """Remove entries or bands. They stay in the history."""
    knowledge = open_knowledge(settings)
    found = [record.id for record in stored_records(knowledge, ids)]
    revision = knowledge.commit(f"Remove {', '.join(found)}", remove=found)
    _report_done("Removed", found, revision, as_json)


def _pin(knowledge: "KnowledgeBase", ids: tuple[str, ...], as_json: bool, *, pinned: bool) -> None:
    from expseek.knowledge import control

    found = [entry.id for entry in _entries(knowledge, ids)]
    revision = control.pin(knowledge, found, pinned=pinned)
    _report_done("Pinned" if pinned else "Unpinned", found, revision, as_json)


def _entries(knowledge: "KnowledgeBase", ids: tuple[str, ...]) -> list["Entry"]:
    from expseek.knowledge import Calibration

    entries = []
    for record in stored_records(knowledge, ids):
        if isinstance(record, Calibration):
            raise InputError(f"{record.id} is a band: calibrate again, or override it with --band")
        entries.append(record)
    return entries


def _given(options: dict[str, str | None]) -> dict[str, str]:
    return {name.removeprefix("new_"): text for name, text in options.items() if text is not None}


def _report_done(verb: str, ids: list[str], revision: int, as_json: bool) -> None:
    text = f"{verb} {', '.join(ids)}; revision {revision}."
    print_result({"ids": ids, "revision": revision}, text, as_json)


@contextmanager
def _edited_fields(entry: "Entry", folder: Path) -> Iterator[dict[str, str]]:
    """If the block fails, the file stays and the error names it, so that no typing is lost."""
    from expseek.knowledge.database import store_errors
    from expseek.knowledge.formats.parsing import naming, parse_fields, read_text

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
    import yaml

    if _NEEDS_ESCAPE.search(value):
        return yaml.safe_dump(value, default_style='"', allow_unicode=True)
    return "|\n" + "".join(f"  {line}\n" if line else "\n" for line in value.split("\n"))
