"""The command line. Commands import what they need when they run, so that --help is quick."""

import atexit
import gc
import io
import logging
import sys

import click

from expseek.cli.ask import ask, fork, resume
from expseek.cli.calibrate import calibrate
from expseek.cli.doctor import doctor
from expseek.cli.evaluate import evaluate
from expseek.cli.kb import kb
from expseek.cli.learn import learn
from expseek.cli.traces import feedback, traces
from expseek.cli.view import view
from expseek.errors import ExpseekError, InputError
from expseek.text import one_line


@click.group(
    commands=[ask, resume, fork, learn, evaluate, calibrate, view, kb, feedback, traces, doctor],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="expseek")
def expseek() -> None:
    """A research agent that notices when it is unsure and learns from its own runs."""


def main(arguments: list[str] | None = None) -> int:
    """Returns 0, 1 when a service or the store fails, 2 for bad input, 130 when interrupted."""
    if arguments is None:
        _collect_garbage_rarely()
        _escape_what_cannot_be_printed()
    logging.basicConfig(format="expseek: %(message)s")
    try:
        return expseek.main(arguments, "expseek", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        return _fail(error.format_message(), 2)
    except ExpseekError as error:
        return _fail(str(error), 2 if isinstance(error, InputError) else 1)
    except OSError as error:
        return _fail(str(error), 1)
    except click.Abort:
        return _fail("interrupted", 130)


def _collect_garbage_rarely() -> None:
    """For a process of our own. Searching the loaded modules takes a third of a short command."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _escape_what_cannot_be_printed() -> None:
    """Redirected output on Windows has no way to write Chinese, for one."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _fail(message: str, code: int) -> int:
    print(f"expseek: {one_line(message)}", file=sys.stderr)
    return code
