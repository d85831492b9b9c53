"""An evaluation as a terminal table and as a spreadsheet."""

import csv
from collections.abc import Mapping
from typing import Any, TextIO

import click
from rich import box
from rich.table import Table

from expseek.cli.output import console, printable
from expseek.evaluation.metrics import Outcome
from expseek.text import clip, one_line

_FAILURES_SHOWN = 20
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def print_evaluation(arms: Mapping[str, dict[str, Any]]) -> None:
    k = next(iter(arms.values()))["k"]
    quality = {"n": "n", "unscored": "unscored", "accuracy": "accuracy", "exact_match": "exact"}
    _table(arms, {**quality, "f1": "F1", "pass_at_k": f"pass@{k}"}, "{:.1%}")
    cost = {"steps": "steps", "interventions": "guided", "model_calls": "calls"}
    _table(arms, {**cost, "tokens": "tokens", "seconds": "seconds"}, "{:,.1f}")
    for arm, figures in arms.items():
        if figures["difference"]:
            click.echo(f"{arm} against none: {describe_difference(figures['difference'])}")
        if figures["confidence"]:
            click.echo(f"{arm}, confidence: {_describe_confidence(figures['confidence'])}")
        if figures["withheld"]:
            click.echo(f"{arm}: {figures['withheld']:.0%} were withheld, and count as wrong")
        for kind, shift in figures["entropy_around_guidance"].items():
            if shift:
                moved = "{before:.3f} before guidance, {after:.3f} after ({n} steps)"
                click.echo(f"{arm}, entropy of {kind} steps: {moved.format(**shift)}")
        print_failures(figures["failures"], f"{arm}, unscored")


def describe_difference(difference: dict[str, Any]) -> str:
    lower, upper = (100 * end for end in difference["interval"])
    points = (
        f"{100 * difference['accuracy']:+.1f} points (95% interval {lower:+.1f} to {upper:+.1f})"
    )
    return f"{points}, {difference['fixed']} fixed, {difference['broken']} broken"


def _describe_confidence(figures: dict[str, Any]) -> str:
    auroc = "unknown" if figures["auroc"] is None else f"{figures['auroc']:.2f}"
    points = ", ".join("{accuracy:.0%} at {coverage:.0%}".format(**p) for p in figures["coverage"])
    error = f"calibration error {figures['calibration_error']:.2f}"
    return f"AUROC {auroc}, {error}; accuracy at coverage: {points}"


def print_failures(failures: list[dict[str, str]], label: str) -> None:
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


def write_runs(outcomes: Mapping[str, list[Outcome]], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerow(["arm", "task", "question", "gold", "answer", "correct", "reason", "run_id"])
    for arm, runs in outcomes.items():
        for run in runs:
            task, correct = run.task, "" if run.correct is None else str(run.correct)
            cells = [arm, task.id, task.question, " | ".join(task.answers), run.answer, correct]
            writer.writerow(map(_as_text, [*cells, run.reason, run.run_id]))


def _as_text(cell: str) -> str:
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell
