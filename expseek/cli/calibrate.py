"""expseek calibrate"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from expseek.cli.options import with_settings
from expseek.cli.output import print_json, printable
from expseek.errors import InputError
from expseek.settings import Settings
from expseek.text import counted

if TYPE_CHECKING:
    from expseek.knowledge import Calibration
    from expseek.traces import Trace

_RUNS = click.Path(exists=True, path_type=Path)


class _TestTakesManyPaths(click.Command):
    """Reads `--test a b`, as a shell glob gives it, as `--test a --test b`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled_out: list[str] = []
        in_test = False
        for argument in args:
            if argument.startswith("-"):
                in_test = argument.partition("=")[0] == "--test"
            elif in_test and spelled_out[-1] != "--test":
                spelled_out.append("--test")
            spelled_out.append(argument)
        return super().parse_args(ctx, spelled_out)


@click.command(cls=_TestTakesManyPaths)
@click.argument("traces", nargs=-1, type=_RUNS)
@click.option(
    "--test", multiple=True, type=_RUNS, metavar="TRACES...", help="Score the bands on these runs."
)
@click.option(
    "--share", type=float, metavar="P", help="Guide this part of all steps, such as 0.25."
)
@click.option(
    "--plot",
    "picture",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the distributions, the curve and the band to this PNG, SVG or PDF file.",
)
@with_settings("model", "top_logprobs", "method", "seed", "home")
def calibrate(
    traces: tuple[Path, ...],
    test: tuple[Path, ...],
    share: float | None,
    picture: Path | None,
    settings: Settings,
    as_json: bool,
) -> None:
    """Fit and store the entropy bands that trigger guidance, and the answers' confidence.

    TRACES are files or folders of graded runs. Default: those under --home.
    """
    from expseek.knowledge import KnowledgeBase
    from expseek.learning.calibration import fitting, reporting
    from expseek.learning.methods import calibration_procedure

    runs = _graded_runs(traces or (settings.home,), settings)
    test_runs = _graded_runs(test, settings) if test else None
    fitted = fitting.calibrate(runs, settings, calibration_procedure(settings, share), test_runs)
    if picture:
        reporting.plot(fitted, runs, picture)
    revision, outweighed = fitting.store(fitted, KnowledgeBase(settings), insist=True)
    notes = _notes(fitted[0], runs, test_runs or [], settings)
    notes += map(reporting.outweighed, outweighed)
    if as_json:
        document = fitted[0].model_dump(include={"model", "top_logprobs", "method"})
        document.update((each.kind, reporting.as_document(each)) for each in fitted)
        print_json({**document, "revision": revision})
    else:
        _print_report(fitted, revision)
    for note in notes:
        click.echo(printable(note), err=as_json)


def _graded_runs(paths: tuple[Path, ...], settings: Settings) -> list["Trace"]:
    from expseek.evaluation.saved_runs import read_runs

    runs = read_runs([path for path in paths if path.exists()], settings.model, tokens=False)
    if graded := [run for run in runs if "grade" in run and not run.get("outdated")]:
        return graded
    raise InputError(
        f"no graded runs in {', '.join(map(str, paths))}: `expseek learn` and `expseek eval` "
        "save some"
    )


def _print_report(fitted: list["Calibration"], revision: int | None) -> None:
    from expseek.learning.calibration.reporting import details
    from expseek.learning.calibration.samples import Origin

    first = fitted[0]
    click.echo(printable(f"{Origin(first.model, first.top_logprobs)}, {first.method} method"))
    for each in fitted:
        click.secho(
            f"\n{each.kind.capitalize()}{' steps' * (each.kind != 'confidence')}", bold=True
        )
        for label, line in details(each).items():
            click.echo(f"  {label:<11} {line}")
    click.echo("\nNothing was stored." if revision is None else f"\nStored as revision {revision}.")


def _notes(
    fitted: "Calibration", runs: list["Trace"], test: list["Trace"], settings: Settings
) -> list[str]:
    from expseek.models.entropy import FULL_VOCABULARY

    notes = []
    if fitted.top_logprobs == FULL_VOCABULARY:
        notes.append(
            "These runs have full-vocabulary entropy. `ask` measures entropy from a few logprobs, "
            "on another scale, so this result will not be applied to it."
        )
    elif (fitted.model, fitted.top_logprobs) != (settings.model, settings.top_logprobs):
        notes.append(
            f"`ask` applies this result only with --model {fitted.model} "
            f"and {fitted.top_logprobs} logprobs a token."
        )
    if repeated := {run["run_id"] for run in runs} & {run["run_id"] for run in test}:
        notes.append(
            f"The fit has seen {counted(len(repeated), '--test run')}, which flatters the test."
        )
    return notes
