"""What `expseek eval` says when it is done."""

from collections.abc import Mapping
from typing import Any

import click
from rich import box
from rich.table import Table

from expseek.cli.output import console, printable
from expseek.text import clip, counted, one_line

_FAILURES_SHOWN = 20


def print_evaluation(arms: Mapping[str, dict[str, Any]]) -> None:
    k = next(iter(arms.values()))["k"]
    quality = {"n": "n", "unscored": "unscored", "accuracy": "accuracy", "exact_match": "exact"}
    passing = {"pass_at_k": f"pass@{k}"} if k > 1 else {}
    _table(arms, {**quality, "f1": "F1", **passing}, "{:.1%}")
    cost = {"steps": "steps", "interventions": "guided", "model_calls": "calls"}
    click.echo("Means for a run:")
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
                moved = "{before:.3f} before guidance, {after:.3f} after".format(**shift)
                click.echo(
                    f"{arm}, entropy of {counted(shift['n'], f'guided {kind} step')}: {moved}"
                )
        print_failures(figures["failures"], f"{arm}, unscored")


def print_job(job: Mapping[str, Any]) -> None:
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


def describe_difference(difference: dict[str, Any]) -> str:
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
