"""expseek traces"""

from typing import TYPE_CHECKING

import click

from expseek.cli.options import with_settings
from expseek.cli.output import print_json, printable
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
    """List the saved runs, newest first."""
    runs = open_traces(settings).summaries()[:limit]
    if as_json:
        print_json([run._asdict() for run in runs])
    else:
        click.echo(printable("\n".join(map(_line, runs))) or "No saved runs.", err=not runs)


@traces.command()
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option("--all", "everything", is_flag=True, help="Delete every saved run.")
@with_settings("home")
def delete(runs: tuple[str, ...], everything: bool, settings: Settings, as_json: bool) -> None:
    """Delete saved runs for good, with the images that only they used.

    What was learned from them stays.
    """
    if bool(runs) == everything:
        raise InputError("name the runs to delete, or give --all, but not both")
    from expseek.images import ImageStore
    from expseek.traces.pictures import images_only_in

    store = open_traces(settings)
    run_ids = store.run_ids() if everything else sorted(set(map(store.resolve, runs)))
    images = images_only_in(list(map(store.path, run_ids)), settings.home)
    store.delete(run_ids)
    for image in images:
        ImageStore(settings.home / "images").remove(image)
    if as_json:
        print_json({"deleted": run_ids})
    else:
        click.echo(f"Deleted {counted(len(run_ids), 'run')}.")


def open_traces(settings: Settings) -> "TraceStore":
    from expseek.traces import TraceStore

    return TraceStore(settings.home / "traces")


def _line(run: "RunSummary") -> str:
    grade = {True: "right", False: "wrong", None: "-"}[run.correct]
    if run.graded_by == "agreement" and run.correct is not None:
        grade += " (provisional)"
    ending = clip(one_line(run.answer), 40) or f"({run.status})"
    return f"{run.run_id}  {grade:<5}  {clip(one_line(run.question), 60)} -> {ending}"
