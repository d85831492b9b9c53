"""The options that commands share, most of them made from the fields of Settings."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from expseek.errors import InputError
from expseek.settings import Settings, flag
from expseek.settings.environment import variables

Command = Callable[..., int | None]

_REPEATABLE = ("band", "allow_host", "server")
_METAVARS = {"docs": "PATH", "home": "DIR", "band": "KIND=LO:HI", "allow_host": "HOST"}
# A key on a command line shows in the process list, so keys come from the environment only.
_FIELDS = [name for name in Settings.model_fields if not name.endswith("api_key")]


limit_option = click.option(
    "--limit", type=click.IntRange(1), metavar="N", help="Take only the first N tasks."
)
fresh_option = click.option(
    "--fresh", is_flag=True, help="Replay nothing from earlier jobs: ask the models and web again."
)
tools_option = click.option(
    "--tools",
    metavar="FILE.py:NAME",
    help="Your own list of tools or functions, in place of the built-in ones.",
)
agent_option = click.option(
    "--agent",
    metavar="FILE.py:NAME",
    help="Your own agent, made by create_agent with ExperienceMiddleware.",
)
metric_option = click.option(
    "--metric", metavar="FILE.py:NAME", help="Your own metric(task, answer), which grades each run."
)
step_option = click.option(
    "--step", is_flag=True, help="Stop at each gate, to accept, edit or write the guidance."
)
# `ask` prints the path of a run's trace, so that stands for the run too.
run_argument = click.argument(
    "run", callback=lambda _context, _argument, run: Path(run).name.removesuffix(".jsonl")
)


def rollouts_option(default: int) -> Callable[[Command], Command]:
    return click.option(
        "--rollouts",
        type=click.IntRange(1, 100),
        default=default,
        show_default=True,
        metavar="N",
        help="Runs of each task.",
    )


def with_settings(*shown: str) -> Callable[[Command], Command]:
    """Accept every setting and --json, and pass them on as `settings` and `as_json`.

    --help lists the `shown` settings, or all.
    """

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(as_json: bool, **values: Any) -> int | None:
            given = {name: values.pop(name) for name in _FIELDS}
            given = {name: value for name, value in given.items() if value not in (None, ())}
            return command(settings=Settings(**given), as_json=as_json or _json_is_set(), **values)

        click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")(run)
        for name in reversed(_FIELDS):
            _option(name, hidden=bool(shown) and name not in shown)(run)
        return run

    return decorate


def _json_is_set() -> bool:
    try:
        return bool(click.BOOL(variables().get("EXPSEEK_JSON")))
    except click.BadParameter:
        raise InputError("EXPSEEK_JSON: expected 1 or 0") from None


def _option(name: str, *, hidden: bool) -> Callable[[Command], Command]:
    field = Settings.model_fields[name]
    types = {field.annotation, *get_args(field.annotation)}
    text = field.description or ""
    if isinstance(field.default, str | int | float) and bool not in types:
        text += f" Default: {field.default}."
    common: dict[str, Any] = {"help": text, "hidden": hidden}
    if bool in types:
        return click.option(f"{flag(name)}/{flag(f'no_{name}')}", default=None, **common)
    if get_origin(field.annotation) is Literal:
        choice = click.Choice(get_args(field.annotation), case_sensitive=False)
        return click.option(flag(name), type=choice, **common)
    is_address = name.endswith(("url", "server"))
    metavar = "N" if types & {int, float} else "URL" if is_address else "NAME"
    return click.option(
        flag(name), multiple=name in _REPEATABLE, metavar=_METAVARS.get(name, metavar), **common
    )
