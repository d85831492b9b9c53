"""expseek traces and expseek feedback"""

from typing import TYPE_CHECKING

import click

from expseek.cli.options import run_argument, with_settings
from expseek.cli.output import print_json, print_result, printable
from expseek.errors import InputError
from expseek.settings import Settings
from expseek.text import clip, counted, one_line

if TYPE_CHECKING:
    from expseek.traces import RunSummary, TraceStore


@click.group()
def traces() -> None:
    """List and delete saved runs."""


@traces.command("list")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the newest N.")
@with_settings("home")
def list_runs(limit: int | None, settings: Settings, as_json: bool) -> None:
    """List the saved runs, those of evaluations too, newest first."""
    from expseek.traces.home import SavedRuns

    saved = SavedRuns(settings.home)
    saved.trim(settings)
    own, *arms = saved.stores()
    places: list[tuple[RunSummary, str | None]] = [(run, None) for run in own.summaries()]
    for arm in arms:
        places += [(run, f"{arm.folder.parent.name}/{arm.folder.name}") for run in arm.summaries()]
    runs = sorted(places, key=lambda place: place[0].started, reverse=True)[:limit]
    if as_json:
        print_json([{**run._asdict(), "evaluation": evaluation} for run, evaluation in runs])
    else:
        lines = "\n".join(_line(*place) for place in runs)
        click.echo(printable(lines) or "No saved runs.", err=not runs)


@traces.command()
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Delete every run, evaluation, image and cached reply.",
)
@with_settings("home")
def delete(runs: tuple[str, ...], everything: bool, settings: Settings, as_json: bool) -> None:
    """Delete saved runs for good, with the images that only they used.

    What was learned from them stays.
    """
    if bool(runs) == everything:
        raise InputError("name the runs to delete, or give --all, but not both")
    from expseek.traces.home import SavedRuns

    saved = SavedRuns(settings.home)
    if everything:
        run_ids = saved.delete_all()
    else:
        run_ids = sorted({saved.find(run)[1] for run in runs})
        saved.delete(run_ids)
    print_result({"deleted": run_ids}, f"Deleted {counted(len(run_ids), 'run')}.", as_json)


@click.command()
@run_argument
@click.option("--good", is_flag=True, help="The run's answer was right.")
@click.option("--bad", is_flag=True, help="The run's answer was wrong.")
@click.option("--answer", help="The right answer. With --bad, later runs of the question give it.")
@click.option("--why", help="The reason for the right answer, which is shown and cited with it.")
@with_settings("home", "embedding_model", "embedding_base_url", "chroma_url")
def feedback(
    run: str,
    good: bool,
    bad: bool,
    answer: str | None,
    why: str | None,
    settings: Settings,
    as_json: bool,
) -> None:
    """Mark a saved run as good or bad, and correct its answer."""
    if good == bad:
        raise InputError("give either --good or --bad")
    from expseek.feedback import take_feedback

    taken = take_feedback(run, good=good, answer=answer, why=why, settings=settings)
    lines = [f"Marked {taken.run_id} as {'good' if good else 'bad'}."]
    if taken.correction:
        lines.append(f"The correction {taken.correction} is in force from the next run.")
    lines += [f"Withdrew the correction {id}." for id in taken.withdrawn]
    print_result(taken._asdict(), "\n".join(lines), as_json)


def open_traces(settings: Settings) -> "TraceStore":
    from expseek.traces import TraceStore

    return TraceStore(settings.home / "traces")


def _line(run: "RunSummary", evaluation: str | None) -> str:
    grade = {True: "right", False: "wrong", None: "-"}[run.correct]
    if run.correct is not None:
        grade += f" ({run.how_graded}{', outdated' * run.outdated})"
    ending = clip(one_line(run.answer), 40) or f"({run.status})"
    line = f"{run.run_id}  {grade:<5}  {clip(one_line(run.question), 60)} -> {ending}"
    return f"{line}  [evaluation {evaluation}]" if evaluation else line
