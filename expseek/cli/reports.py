"""What `expseek eval` and `expseek learn` say when they are done."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click
from rich import box
from rich.table import Table

from expseek.cli.output import console, output_kept_clean, print_json, printable
from expseek.jobs.learning import RUN_COUNTS
from expseek.jobs.progress import JobProgress
from expseek.jobs.reporter import Document, Reporter
from expseek.knowledge import ENTRY_KINDS, Snapshot
from expseek.learning.calibration.reporting import outweighed, summary
from expseek.learning.job import Result
from expseek.learning.learner import Report
from expseek.settings import STEP_KINDS, StepKind
from expseek.text import clip, counted, one_line

_FAILURES_SHOWN = 20


class Terminal(Reporter):
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json

    @contextmanager
    def working(self, *, is_shown: bool) -> Iterator[JobProgress]:
        with output_kept_clean(), super().working(is_shown=is_shown) as progress:
            yield progress

    def confirms(self, result: Result) -> bool:
        return _confirmed(result)

    def learned(self, report: Document, result: Result, stored: Snapshot, cost: str) -> None:
        if self._as_json:
            print_json(report)
            return
        _print_learning(result, stored)
        _print_job(report)
        click.echo(f"Cost: {cost}")

    def evaluated(self, report: Document, cost: str) -> None:
        if self._as_json:
            print_json(report)
            return
        _print_evaluation(report["arms"])
        _print_groups(report["arms"])
        _print_job(report)
        click.echo(f"Cost: {cost}\nTraces and report: {report['traces']}")


def _print_groups(arms: Mapping[str, dict[str, Any]]) -> None:
    for column, groups in next(iter(arms.values()))["by"].items():
        for value in groups:
            click.echo(printable(one_line(f"Where {column} is {clip(value, 80)}:")))
            within = {arm: figures["by"][column][value] for arm, figures in arms.items()}
            _table(within, {"n": "n", "unscored": "unscored", "accuracy": "accuracy"}, "{:.1%}")
            for arm, figures in within.items():
                _print_differences(arm, figures)


def _print_differences(arm: str, figures: Mapping[str, Any]) -> None:
    for key, other in (("difference", "none"), ("against_unlearned", "unlearned")):
        if figures[key]:
            click.echo(f"{arm} against {other}: {_describe_difference(figures[key])}")


def _print_evaluation(arms: Mapping[str, dict[str, Any]]) -> None:
    k = next(iter(arms.values()))["k"]
    quality = {"n": "n", "unscored": "unscored", "accuracy": "accuracy", "exact_match": "exact"}
    passing = {"pass_at_k": f"pass@{k}"} if k > 1 else {}
    _table(arms, {**quality, "f1": "F1", **passing}, "{:.1%}")
    cost = {"steps": "steps", "interventions": "guided", "model_calls": "calls"}
    click.echo("Means for a run:")
    _table(arms, {**cost, "tokens": "tokens", "seconds": "seconds"}, "{:,.1f}")
    for arm, figures in arms.items():
        _print_differences(arm, figures)
        if figures["score"] not in (None, figures["accuracy"]):
            click.echo(f"{arm}, mean score: {figures['score']:.3f}")
        if figures["confidence"]:
            click.echo(f"{arm}, confidence: {_describe_confidence(figures['confidence'])}")
        if figures["withheld"]:
            click.echo(f"{arm}: {figures['withheld']:.0%} were withheld, and count as wrong")
        for kind, shift in figures["entropy_around_guidance"].items():
            if shift:
                moved = "{before:.3f} before guidance, {after:.3f} after".format(**shift)
                click.echo(
                    f"{arm}, entropy of {counted(shift['n'], f'guided {kind} step')}: {moved}"
                )
        _print_failures(figures["failures"], f"{arm}, unscored")


def _print_job(job: Mapping[str, Any]) -> None:
    """What `Bench.finish` found."""
    judge, replayed = job["judge"], job["replayed"]
    if judge["trusted"] is False:
        click.echo(
            f"The judge, {printable(judge['model'])}, is not trusted, so only answers that equal a "
            "gold one count as right: name a stronger --judge-model."
        )
    if replayed["oldest"]:
        nouns = {"rollouts": "rollout", "calls": "model call", "web": "web response"}
        parts = [counted(replayed[kind], noun) for kind, noun in nouns.items() if replayed[kind]]
        click.echo(
            f"Replayed from earlier jobs: {', '.join(parts)}, up to "
            f"{_duration(replayed['age_seconds'])} old. --fresh replays nothing."
        )


def _duration(seconds: float) -> str:
    units = (("day", 86_400), ("hour", 3600), ("minute", 60))
    unit, length = next((each for each in units if seconds >= each[1]), ("second", 1))
    return counted(max(1, round(seconds / length)), unit)


def _describe_difference(difference: dict[str, Any]) -> str:
    lower, upper = (100 * end for end in difference["interval"])
    points = (
        f"{100 * difference['accuracy']:+.1f} points (95% interval {lower:+.1f} to {upper:+.1f})"
    )
    return f"{points}, {difference['fixed']} fixed, {difference['broken']} broken"


def _describe_confidence(figures: dict[str, Any]) -> str:
    auroc = "unknown" if figures["auroc"] is None else f"{figures['auroc']:.2f}"
    point = "{accuracy:.0%} of the surest {coverage:.0%}"
    points = ", ".join(point.format(**each) for each in figures["coverage"])
    error = f"calibration error {figures['calibration_error']:.2f}"
    return f"AUROC {auroc}, {error}; right: {points}"


def _print_failures(failures: list[dict[str, str]], label: str) -> None:
    lines = list(dict.fromkeys(f"task {each['task']}: {each['reason']}" for each in failures))
    for line in lines[:_FAILURES_SHOWN]:
        click.echo(printable(f"{label}: {clip(one_line(line), 400)}"))
    if len(lines) > _FAILURES_SHOWN:
        click.echo(f"{label}: {len(lines) - _FAILURES_SHOWN} more, listed by --json")


def _table(arms: Mapping[str, dict[str, Any]], columns: dict[str, str], form: str) -> None:
    table = Table("arm", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in columns.values():
        table.add_column(heading, justify="right")
    for arm, figures in arms.items():
        values = (figures[key] for key in columns)
        table.add_row(arm, *(str(v) if isinstance(v, int) else form.format(v) for v in values))
    console().print(table)


def _confirmed(result: Result) -> bool:
    """With nobody to ask, the changes stay a proposal."""
    click.echo(printable(result.diff), err=True)
    if result.validation:
        click.echo(_validation(result.validation), err=True)
    try:
        return click.confirm("Adopt these changes?", err=True)
    except (click.Abort, OSError):
        click.echo(err=True)
        return False


def _print_learning(result: Result, stored: Snapshot) -> None:
    report = result.report
    runs = ", ".join(f"{report.runs[name]} {name}" for name in RUN_COUNTS if report.runs[name])
    learned = ", ".join(_tally(event, count) for event, count in sorted(report.learned.items()))
    click.echo(f"Runs: {runs}\nLearned: {learned or 'nothing new'}")
    for line in [*_remarks(report), *_calibration_lines(report)]:
        click.echo(printable(line))
    for cause, count in report.unusable.items():
        advice = "Run again to retry them, or choose another --guide-model"
        click.echo(printable(f"{counted(count, 'call')} taught nothing ({cause}). {advice}."))
    _print_failures(report.failures, "Unscored")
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
        line += f"; {_describe_difference(figures['difference'])}"
    unscored = current["unscored"] + proposed["unscored"]
    return line + (f"; {counted(unscored, 'unscored run')}" if unscored else "")
