"""What `expseek learn` asks, and what it says when it is done."""

from typing import Any

import click

from expseek.cli.output import print_json, printable
from expseek.cli.progress import JobProgress
from expseek.cli.tables import describe_difference, print_failures
from expseek.knowledge import ENTRY_KINDS, Snapshot
from expseek.learning.calibration import as_document, summary
from expseek.learning.job import Result
from expseek.learning.learner import Report
from expseek.settings import STEP_KINDS, StepKind

_RUN_COUNTS = ("right", "wrong", "unscored", "ungraded", "provisional")


def confirmed(result: Result) -> bool:
    """With nobody to ask, the changes stay a proposal."""
    click.echo(printable(result.diff), err=True)
    if result.validation:
        click.echo(_validation(result.validation), err=True)
    try:
        return click.confirm("Adopt these changes?", err=True)
    except (click.Abort, OSError):
        return False


def print_report(result: Result, stored: Snapshot, progress: JobProgress, as_json: bool) -> None:
    report = result.report
    if as_json:
        print_json(
            {
                "runs": {name: report.runs[name] for name in _RUN_COUNTS},
                "learned": report.learned,
                "unusable": report.unusable,
                "failures": report.failures,
                "held": report.held,
                "calibration": {each.kind: as_document(each) for each in report.calibrations},
                "validation": result.validation,
                "proposal": result.proposal,
                "revision": stored.revision,
                "entries": {kind: stored.count(kind) for kind in ENTRY_KINDS},
                "topics": {kind: len(stored.topics(kind)) for kind in STEP_KINDS},
                "usage": progress.meter.paid,
            }
        )
        return
    runs = ", ".join(f"{report.runs[name]} {name}" for name in _RUN_COUNTS if report.runs[name])
    learned = ", ".join(f"{count} {event}" for event, count in sorted(report.learned.items()))
    click.echo(f"Runs: {runs}\nLearned: {learned or 'nothing new'}")
    for line in [*_remarks(report), *map(summary, report.calibrations)]:
        click.echo(printable(line))
    for cause, count in report.unusable.items():
        advice = "Run again to retry them, or choose another --guide-model"
        click.echo(printable(f"{count} calls taught nothing ({cause}). {advice}."))
    print_failures(report.failures, "Unscored")
    for id, reason in report.held.items():
        click.echo(printable(f"Held back, since {reason}: see `expseek kb show {id}`"))
    if result.validation:
        click.echo(_validation(result.validation))
    if result.proposal:
        click.echo(
            f"Not adopted: see `expseek kb show {result.proposal}`, then accept or reject it."
        )
    banks = (_bank(stored, kind) for kind in STEP_KINDS)
    others = f"{stored.count('experience')} experiences, {stored.count('skill')} skills"
    click.echo(f"Revision {stored.revision}: {', '.join(banks)}, {others}")
    click.echo(f"Cost: {progress.cost()}")


def _bank(stored: Snapshot, kind: StepKind) -> str:
    topics = stored.topics(kind)
    if stored.triplets(kind, topics[0], 1)[0].origin == "starter":
        return f"the starter {kind} bank"
    return f"{stored.count(kind)} {kind} triplets in {len(topics)} topics"


def _remarks(report: Report) -> list[str]:
    runs = report.runs
    remarks = {
        "Every run was right, so there are no mistakes to learn from: try harder tasks.": runs[
            "right"
        ]
        and not runs["wrong"],
        "Every run was wrong, so there was no success to compare a failure with.": runs["wrong"]
        and not runs["right"],
        "Provisional grades come from agreement between runs, not from known answers.": runs[
            "provisional"
        ],
        "No graded run has entropy, so no band was fitted.": not report.calibrations,
        "Run the same command again to retry the unscored runs.": runs["unscored"],
    }
    return [remark for remark, applies in remarks.items() if applies]


def _validation(figures: dict[str, Any]) -> str:
    current, proposed = figures["current"], figures["proposed"]
    line = f"Held-out accuracy on {current['n']} tasks: {current['accuracy']:.1%} now, "
    line += f"{proposed['accuracy']:.1%} proposed"
    if figures["difference"]:
        line += f"; {describe_difference(figures['difference'])}"
    unscored = current["unscored"] + proposed["unscored"]
    return line + (f"; {unscored} runs were unscored" if unscored else "")
