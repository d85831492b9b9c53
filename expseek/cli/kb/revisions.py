"""expseek kb log, diff and revert; and proposals, accept and reject"""

from typing import TYPE_CHECKING, Any

import click

from expseek.cli.kb.records import open_knowledge, row, store_settings
from expseek.cli.output import print_result
from expseek.settings import Settings
from expseek.text import clip, one_line

if TYPE_CHECKING:
    from expseek.knowledge import KnowledgeBase, Proposal
    from expseek.knowledge.diff import Difference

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
    print_result(rows, "\n".join(lines) or "No revisions.", as_json)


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
    changes = _difference_rows(differences(change, start))
    print_result(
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
    print_result({"revision": revision, "equals": rev}, text, as_json)


@click.command()
@store_settings
def proposals(settings: Settings, as_json: bool) -> None:
    """List the changes that wait for your decision, each with its diff."""
    knowledge = open_knowledge(settings)
    waiting = [_described(knowledge, proposal) for proposal in knowledge.proposals()]
    text = "\n\n".join(text for _, text in waiting) or "No proposals."
    print_result([document for document, _ in waiting], text, as_json)


@click.command()
@click.argument("id")
@store_settings
def accept(id: str, settings: Settings, as_json: bool) -> None:
    """Put a proposal in force, but for entries that are yours, pinned, or changed since."""
    knowledge = open_knowledge(settings)
    id = _complete(knowledge, id)
    done = knowledge.accept(id)
    text = f"Accepted {id}; revision {done.revision}."
    if done.left_out:
        text += f" Left as they are (yours, pinned or changed since): {', '.join(done.left_out)}"
    print_result({"id": id, **done._asdict()}, text, as_json)


@click.command()
@click.argument("id")
@store_settings
def reject(id: str, settings: Settings, as_json: bool) -> None:
    """Discard a proposal, and leave the knowledge as it is."""
    knowledge = open_knowledge(settings)
    id = _complete(knowledge, id)
    knowledge.reject(id)
    print_result({"id": id}, f"Rejected {id}.", as_json)


def show_proposal(knowledge: "KnowledgeBase", proposal: "Proposal", as_json: bool) -> None:
    print_result(*_described(knowledge, proposal), as_json)


def _described(knowledge: "KnowledgeBase", proposal: "Proposal") -> tuple[dict[str, Any], str]:
    from expseek.knowledge.diff import describe, differences

    change, then = proposal.change, knowledge.snapshot(proposal.revision)
    document = proposal.model_dump(exclude={"change"})
    document |= {"message": change.message, "changes": _difference_rows(differences(change, then))}
    text = (
        f"Proposal {proposal.id}, {proposal.created}, on revision {proposal.revision}\n"
        f"{change.message}\nHeld back: {proposal.reason}\n\n{describe(change, then)}"
    )
    return document, text


def _complete(knowledge: "KnowledgeBase", prefix: str) -> str:
    from expseek.traces.store import complete

    return complete(prefix, (each.id for each in knowledge.proposals()), "proposal", "kb proposals")


def _difference_rows(differences: "list[Difference]") -> list[dict[str, Any]]:
    return [
        {
            "id": each.id,
            "action": each.action,
            "before": each.before and row(each.before),
            "after": each.after and row(each.after),
        }
        for each in differences
    ]
