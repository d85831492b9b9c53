"""expseek kb list, search and show"""

from typing import TYPE_CHECKING, Any

import click

from expseek.cli.kb.records import KINDS, open_knowledge, row, store_settings
from expseek.cli.kb.revisions import show_proposal
from expseek.cli.output import print_json, printable
from expseek.cli.traces import open_traces
from expseek.errors import InputError
from expseek.settings import Settings
from expseek.text import clip, one_line

if TYPE_CHECKING:
    from expseek.knowledge import Entry, Record
    from expseek.traces import TraceStore

_kind_option = click.option("--kind", type=KINDS, help="Only this collection.")


@click.command("list")
@_kind_option
@click.option("--corrections", is_flag=True, help="Only the corrections that feedback has stored.")
@store_settings
def list_entries(kind: Any, corrections: bool, settings: Settings, as_json: bool) -> None:
    """List the entries."""
    if corrections and kind not in (None, "experience"):
        raise InputError("corrections are experiences: leave out --kind")
    snapshot = open_knowledge(settings).snapshot()
    entries = snapshot.experiences("correction") if corrections else snapshot.entries(kind)
    _print([(entry, {}) for entry in entries], as_json)


@click.command()
@click.argument("text")
@_kind_option
@click.option("--limit", type=click.IntRange(1, 1000), default=10, help="The most entries.")
@store_settings
def search(text: str, kind: Any, limit: int, settings: Settings, as_json: bool) -> None:
    """Find the entries nearest in meaning to TEXT."""
    matches = open_knowledge(settings).snapshot().search(text, kind, limit)
    _print([(entry, {"score": round(score, 4)}) for entry, score in matches], as_json)


def _print(entries: list[tuple["Entry", dict[str, float]]], as_json: bool) -> None:
    if as_json:
        print_json([row(entry) | figures for entry, figures in entries])
        return
    for entry, figures in entries:
        click.echo(_heading(entry, *(f"{figure:.2f}" for figure in figures.values())))
        click.echo(printable(entry.text) + "\n")
    if not entries:
        click.echo("No entries.", err=True)


@click.command()
@click.argument("id")
@store_settings
def show(id: str, settings: Settings, as_json: bool) -> None:
    """Show an entry with its sources, edits and outcomes, or a proposal."""
    from expseek.knowledge.diff import attachment_lines, edits
    from expseek.knowledge.records import starter_triplets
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
    click.echo(_heading(record, *["removed"] * removed))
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


def _heading(record: "Record", *notes: str) -> str:
    from expseek.knowledge import Calibration, Experience

    if isinstance(record, Calibration):
        facts = ["band"]
    else:
        facts = [record.kind, record.origin, *["pinned"] * record.pinned]
    if isinstance(record, Experience) and record.form != "advice":
        facts.insert(1, record.form)
    return click.style(printable(f"{record.id} ({', '.join([*facts, *notes])})"), bold=True)
