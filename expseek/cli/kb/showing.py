"""expseek kb show"""

from typing import TYPE_CHECKING, Any

import click

from expseek.cli.kb.common import heading, open_knowledge, row, store_settings
from expseek.cli.kb.review import show_proposal
from expseek.cli.output import print_json, printable
from expseek.cli.traces import open_traces
from expseek.settings import Settings
from expseek.text import clip, one_line

if TYPE_CHECKING:
    from expseek.knowledge import Record
    from expseek.traces import TraceStore


@click.command()
@click.argument("id")
@store_settings
def show(id: str, settings: Settings, as_json: bool) -> None:
    """Show an entry with its sources, edits and outcomes, or a proposal."""
    from expseek.knowledge.diff import attachment_lines
    from expseek.knowledge.history import edits
    from expseek.knowledge.starters import starter_triplets
    from expseek.traces.store import complete

    knowledge, traces = open_knowledge(settings), open_traces(settings)
    proposals = {proposal.id: proposal for proposal in knowledge.proposals()}
    starters = starter_triplets()
    ids = {*knowledge.journal.ids(), *starters, *proposals}
    id = complete(id, ids, "entry or proposal", "kb list")
    if id in proposals:
        show_proposal(knowledge, proposals[id], as_json)
        return
    history = edits(knowledge.journal, id)
    record = history[-1].difference.record if history else starters[id]
    removed = bool(history) and history[-1].difference.after is None
    sources, outcome = _sources(record, traces), traces.outcomes([id])[id]
    if as_json:
        changes = [
            {"revision": line.revision, "created": line.created, "message": line.message}
            | {"action": difference.action, "text": difference.record.text}
            for line, difference in history
        ]
        facts = {"sources": sources, "edits": changes, "outcomes": outcome._asdict()}
        print_json({**row(record), "removed": removed, **facts})
        return
    lines = [record.text, "", *attachment_lines(record), *map(_source_line, sources)]
    for line, difference in history:
        lines.append(
            f"Revision {line.revision}, {line.created}: {difference.action} ({line.message})"
        )
        if difference.action == "changed":
            lines += [f"  {text}" for text in difference.lines() if not text.startswith(" ")]
    used, right, wrong, provisional = outcome
    grades = f"{right} right, {wrong} wrong, {used - right - wrong} ungraded"
    if provisional:
        grades += f"; provisional grades: {provisional} of {right + wrong}"
    lines.append(f"Runs that used it: {used} ({grades})")
    click.echo(heading(record, *["removed"] * removed))
    click.echo(printable("\n".join(lines)))


def _sources(record: "Record", traces: "TraceStore") -> list[dict[str, Any]]:
    """`question` is None for a run that is not saved here."""
    sources = row(record).get("sources", [])
    questions = {run.run_id: run.question for run in traces.summaries()} if sources else {}
    return [source | {"question": questions.get(source["run_id"])} for source in sources]


def _source_line(source: dict[str, Any]) -> str:
    step = "" if source["step"] is None else f", step {source['step'] + 1}"
    question = clip(one_line(source["question"] or "not saved here"), 80)
    return f"From run {source['run_id']}{step} ({question})"
