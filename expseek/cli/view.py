"""expseek view"""

import os
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from expseek.cli.options import with_settings
from expseek.cli.output import print_result
from expseek.errors import InputError
from expseek.settings import Settings

if TYPE_CHECKING:
    from expseek.viewer.catalog import Catalog


@click.command()
@click.argument("run", required=False)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="Default: 8742, or any free port if that is taken.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option(
    "--html",
    "file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the run to one self-contained page, and serve nothing.",
)
@with_settings("home")
def view(
    run: str | None,
    port: int | None,
    no_browser: bool,
    file: Path | None,
    settings: Settings,
    as_json: bool,
) -> None:
    """Step through runs in the browser.

    RUN is a run's id or the start of one, a trace file, or a folder of runs.
    """
    from expseek.viewer.catalog import locate
    from expseek.viewer.rendering import run_address
    from expseek.viewer.server import address_of, create_server, listen

    if file and run is None:
        raise InputError("--html writes one run: name it, as in expseek view RUN --html FILE")
    catalog, run_id = locate(run, settings)
    if file:
        _write_page(catalog, run_id, file)
        print_result({"html": str(file)}, f"Wrote {file}", as_json)
        return
    with listen(port) as listener, suppress(KeyboardInterrupt):
        url = address_of(listener) + (run_address(run_id) if run_id else "/")
        print_result({"url": url}, f"Serving {url} (Ctrl-C stops it)", as_json)
        if sys.stdout.isatty() and not no_browser:
            threading.Thread(target=_open_browser, args=[url], daemon=True).start()
        create_server(catalog).run([listener])


def _open_browser(url: str) -> None:
    """Not a text browser, which would take over the terminal."""
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    if sys.platform != "linux" or any(map(os.environ.get, screens)):
        webbrowser.open(url)


def _write_page(catalog: "Catalog", run_id: str | None, file: Path) -> None:
    from expseek.traces.format import SUFFIX
    from expseek.viewer.rendering import render_run
    from expseek.viewer.widget import only_run

    if file.suffix == SUFFIX or file.resolve() == catalog.path:
        raise InputError(f"--html would write over a trace: name a page, not {file}")
    page = render_run("run", catalog.trace(only_run(catalog, run_id)), catalog.settings)
    try:
        file.write_text(page, "utf-8")
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None
