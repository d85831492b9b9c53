"""expseek kb proposals, accept and reject"""

from typing import TYPE_CHECKING, Any

import click

from expseek.cli.kb.common import difference_rows, open_knowledge, report, store_settings
from expseek.settings import Settings

if TYPE_CHECKING:
    from expseek.knowledge import KnowledgeBase, Proposal


@click.command()
@store_settings
def proposals(settings: Settings, as_json: bool) -> None:
    """List the changes that wait for your decision, each with its diff."""
    knowledge = open_knowledge(settings)
    waiting = [_described(knowledge, proposal) for proposal in knowledge.proposals()]
    text = "\n\n".join(text for _, text in waiting) or "No proposals."
    report([document for document, _ in waiting], text, as_json)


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
    report({"id": id, **done._asdict()}, text, as_json)


@click.command()
@click.argument("id")
@store_settings
def reject(id: str, settings: Settings, as_json: bool) -> None:
    """Discard a proposal, and leave the knowledge as it is."""
    knowledge = open_knowledge(settings)
    id = _complete(knowledge, id)
    knowledge.reject(id)
    report({"id": id}, f"Rejected {id}.", as_json)


def show_proposal(knowledge: "KnowledgeBase", proposal: "Proposal", as_json: bool) -> None:
    report(*_described(knowledge, proposal), as_json)


def _described(knowledge: "KnowledgeBase", proposal: "Proposal") -> tuple[dict[str, Any], str]:
    from expseek.knowledge.diff import describe, differences

    change, then = proposal.change, knowledge.snapshot(proposal.revision)
    document = proposal.model_dump(exclude={"change"})
    document |= {"message": change.message, "changes": difference_rows(differences(change, then))}
    text = (
        f"Proposal {proposal.id}, {proposal.created}, on revision {proposal.revision}\n"
        f"{change.message}\nHeld back: {proposal.reason}\n\n{describe(change, then)}"
    )
    return document, text


def _complete(knowledge: "KnowledgeBase", prefix: str) -> str:
    from expseek.traces.store import complete

    return complete(prefix, (each.id for each in knowledge.proposals()), "proposal", "kb proposals")
