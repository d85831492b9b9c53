"""expseek kb log, diff and revert"""

import click

from expseek.cli.kb.common import difference_rows, open_knowledge, report, store_settings
from expseek.settings import Settings
from expseek.text import clip, one_line

_REVISION = click.IntRange(0)
_COUNTS = "{added} added, {changed} changed, {removed} removed"


@click.command()
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the newest N.")
@store_settings
def log(limit: int | None, settings: Settings, as_json: bool) -> None:
    """List the revisions, newest first."""
    journal = open_knowledge(settings).journal
    rows = [line._asdict() for line in journal.log(range(journal.latest().number, 0, -1)[:limit])]
    lines = [
        f"{row['revision']:>4}  {row['created']}  {clip(one_line(row['message']), 100)} "
        f"({_COUNTS.format(**row)})"
        for row in rows
    ]
    report(rows, "\n".join(lines) or "No revisions.", as_json)


@click.command()
@click.argument("a", type=_REVISION, required=False)
@click.argument("b", type=_REVISION, required=False)
@store_settings
def diff(a: int | None, b: int | None, settings: Settings, as_json: bool) -> None:
    """Show what changed from revision A to revision B.

    B is the latest by default, and A the one before it.
    """
    from expseek.knowledge.diff import describe, differences

    knowledge = open_knowledge(settings)
    end = knowledge.snapshot(b).revision
    start = knowledge.snapshot(max(end - 1, 0) if a is None else a)
    change = knowledge.journal.difference(start.revision, end)
    changes = difference_rows(differences(change, start))
    report(
        {"from": start.revision, "to": end, "changes": changes}, describe(change, start), as_json
    )


@click.command()
@click.argument("rev", type=_REVISION)
@store_settings
def revert(rev: int, settings: Settings, as_json: bool) -> None:
    """Go back to what revision REV held, as a new revision.

    REV itself stays in force; all that came after it is undone, your own edits too. To undo
    revision 7, revert to 6. History is kept, so a revert can be reverted.
    """
    from expseek.knowledge import control

    knowledge = open_knowledge(settings)
    before = knowledge.snapshot().revision
    revision = control.revert(knowledge, rev)
    text = f"Nothing to do: revision {revision} holds the same as revision {rev}."
    if revision != before:
        counts = _COUNTS.format(**knowledge.journal.log([revision])[0]._asdict())
        text = (
            f"Revision {revision} holds what revision {rev} held ({counts}). "
            f"To undo this: expseek kb revert {revision - 1}"
        )
    report({"revision": revision, "equals": rev}, text, as_json)
