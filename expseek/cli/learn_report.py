"""What `expseek learn` asks, and what it says when it is done."""

import re
from collections.abc import Iterator
from typing import Any

import click

from expseek.cli.eval_report import describe_difference, print_failures, print_job
from expseek.cli.output import print_json, printable
from expseek.cli.progress import JobProgress
from expseek.knowledge import ENTRY_KINDS, Snapshot
from expseek.learning.calibration import as_document, outweighed, summary
from expseek.learning.job import Result
from expseek.learning.learner import Report
from expseek.settings import STEP_KINDS, StepKind
from expseek.text import counted

_RUN_COUNTS = ("right", "wrong", "unscored", "ungraded")


def confirmed(result: Result) -> bool:
    """With nobody to ask, the changes stay a proposal."""
    click.echo(printable(result.diff), err=True)
    if result.validation:
        click.echo(_validation(result.validation), err=True)
    try:
        return click.confirm("Adopt these changes?", err=True)
    except (click.Abort, OSError):
        click.echo(err=True)
        return False


def print_report(
    result: Result, stored: Snapshot, progress: JobProgress, job: dict[str, Any], as_json: bool
) -> None:
    report = result.report
    if as_json:
        fits: dict[str, dict[str, Any]] = {}
        for each in report.calibrations:
            fits.setdefault(each.model, {})[each.kind] = as_document(each)
        print_json(
            {
                "runs": {name: report.runs[name] for name in (*_RUN_COUNTS, "provisional")},
                "learned": report.learned,
                "unusable": report.unusable,
                "failures": report.failures,
                "held": report.held,
                "calibration": next(iter(fits.values()), {}),
                "calibration_by_model": fits,
                "validation": result.validation,
                "proposal": result.proposal,
                "revision": stored.revision,
                "entries": {kind: stored.count(kind) for kind in ENTRY_KINDS},
                "topics": {kind: len(stored.topics(kind)) for kind in STEP_KINDS},
                "usage": progress.meter.paid,
                **job,
            }
        )
        return
    runs = ", ".join(f"{report.runs[name]} {name}" for name in _RUN_COUNTS if report.runs[name])
    learned = ", ".join(_tally(event, count) for event, count in sorted(report.learned.items()))
    click.echo(f"Runs: {runs}\nLearned: {learned or 'nothing new'}")
    for line in [*_remarks(report), *_calibration_lines(report)]:
        click.echo(printable(line))
    for cause, count in report.unusable.items():
        advice = "Run again to retry them, or choose another --guide-model"
        click.echo(printable(f"{counted(count, 'call')} taught nothing ({cause}). {advice}."))
    print_failures(report.failures, "Unscored")
    for id, reason in report.held.items():
        click.echo(printable(f"Held back, since {reason}: see `expseek kb show {id}`"))
    if result.validation:
        click.echo(_validation(result.validation))
    if result.proposal:
        click.echo(
            f"Not adopted: see `expseek kb show {result.proposal}`, then accept or reject it."
        )
    kept = [_bank(stored, kind) for kind in STEP_KINDS]
    kept += [counted(stored.count(kind), kind) for kind in ENTRY_KINDS if kind not in STEP_KINDS]
    click.echo(f"Revision {stored.revision}: {', '.join(kept)}")
    print_job(job)
    click.echo(f"Cost: {progress.cost()}")


def _calibration_lines(report: Report) -> Iterator[str]:
    several = len({each.model for each in report.calibrations}) > 1
    for each in report.calibrations:
        yield f"{each.model}, {summary(each)}" if several else summary(each)
        if each in report.outweighed:
            yield outweighed(each)


def _tally(event: str, count: int) -> str:
    """Events are named in the plural, as in "failed runs compared"."""
    return counted(count, re.sub(r"(?<!s)s\b", "", event, count=1), event)


def _bank(stored: Snapshot, kind: StepKind) -> str:
    """The starters are not counted."""
    stored = stored.as_published()
    topics = stored.topics(kind)
    if stored.starters(kind):
        return f"the starter {kind} bank"
    return f"{counted(stored.count(kind), f'{kind} triplet')} in {counted(len(topics), 'topic')}"


def _remarks(report: Report) -> Iterator[str]:
    runs = report.runs
    if runs["right"] and not runs["wrong"]:
        yield "Every run was right, so there are no mistakes to learn from: try harder tasks."
    if runs["wrong"] and not runs["right"]:
        yield "Every run was wrong, so there was no success to compare a failure with."
    if runs["provisional"]:
        grades = counted(runs["provisional"], "provisional grade")
        yield f"{grades} came from agreement between runs, not from known answers."
    if not report.calibrations:
        yield "No graded run has entropy, so no band was fitted."
    if runs["unscored"]:
        yield "Run the same command again to retry the unscored runs."


def _validation(figures: dict[str, Any]) -> str:
    current, proposed = figures["current"], figures["proposed"]
    line = f"Held-out accuracy on {counted(current['n'], 'task')}: "
    line += f"{current['accuracy']:.1%} now, {proposed['accuracy']:.1%} proposed"
    line += f" (exact match {current['exact_match']:.1%} and {proposed['exact_match']:.1%})"
    if figures["difference"]:
        line += f"; {describe_difference(figures['difference'])}"
    unscored = current["unscored"] + proposed["unscored"]
    return line + (f"; {counted(unscored, 'unscored run')}" if unscored else "")
