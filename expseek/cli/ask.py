"""expseek ask, resume and fork"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from expseek.cli.options import run_argument, step_option, tools_option, with_settings
from expseek.cli.traces import open_traces
from expseek.errors import InputError
from expseek.settings import Settings

if TYPE_CHECKING:
    from expseek.run import Agent
    from expseek.traces import Trace

_SHOWN = ("home", "trigger", "band", "seed", "max_steps", "max_run_tokens", "max_run_seconds")


@click.command(context_settings={"allow_extra_args": True})
@click.argument("question")
@click.option(
    "--image",
    "images",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="An image that the question is about. Repeatable.",
)
@tools_option
@step_option
@with_settings()
def ask(
    question: str,
    images: list[Path],
    tools: str | None,
    step: bool,
    settings: Settings,
    as_json: bool,
) -> None:
    """Answer a question, showing each step, its entropy and any guidance."""
    if click.get_current_context().args:
        raise InputError("give one question, and put it in quotes")
    from langgraph.checkpoint.memory import InMemorySaver

    from expseek.cli.live import drive
    from expseek.graph import wire
    from expseek.messages import check_question, question_message

    check_question(question, len(images))
    agent = _agent(settings, tools)
    asked = {"messages": [question_message(question, list(map(agent.images.add_file, images)))]}
    graph = wire(agent, InMemorySaver() if step else None)
    drive(graph, asked, settings, step=step, as_json=as_json)


@click.command()
@run_argument
@tools_option
@step_option
@with_settings(*_SHOWN)
def resume(run: str, tools: str | None, step: bool, settings: Settings, as_json: bool) -> None:
    """Continue a run that was stopped, with its own settings and any that you give."""
    from expseek.cli.live import report
    from expseek.graph.continuing import state_of

    trace = _find(run, settings)
    if trace.get("stop_reason") and trace.get("node", "finish") == "finish":
        click.echo("This run had finished. To rerun from a step, see expseek fork.", err=True)
        report(state_of(trace), settings, as_json=as_json)
    else:
        _go_on(trace, _settings(trace, settings), tools, step, as_json)


@click.command()
@run_argument
@click.option("--at", type=int, required=True, metavar="STEP", help="Keep steps 1 to STEP.")
@click.option("--guidance", "text", metavar="TEXT", help="Your guidance for that step.")
@click.option("--no-guidance", is_flag=True, help="Give that step no guidance.")
@tools_option
@step_option
@with_settings(*_SHOWN)
def fork(
    run: str,
    at: int,
    text: str | None,
    no_guidance: bool,
    tools: str | None,
    step: bool,
    settings: Settings,
    as_json: bool,
) -> None:
    """Rerun from a step of a saved run, as a new run.

    Without --guidance or --no-guidance, the gate decides on that step again.
    """
    from expseek.graph.continuing import forked
    from expseek.nodes.loop import users_guidance

    if text is not None and no_guidance:
        raise InputError("give --guidance or --no-guidance, but not both")
    trace = _find(run, settings)
    settings = _settings(trace, settings)
    own = None if text is None else users_guidance(text)
    _go_on(forked(trace, at, own if own or no_guidance else "gate"), settings, tools, step, as_json)


# Here --guidance is the text itself, so the setting of that name takes another flag.
next(option for option in fork.params if option.name == "guidance").opts = ["--guidance-source"]


def _agent(settings: Settings, tools: str | None) -> "Agent":
    from expseek.run import assemble
    from expseek.toolbox import checked_tools
    from expseek.user_code import load

    own = None if tools is None else checked_tools(load(tools, "--tools").value)
    return assemble(settings, tools=own)


def _find(run: str, settings: Settings) -> "Trace":
    traces = open_traces(settings)
    trace = traces.get(traces.resolve(run))
    if trace is None or "run" not in trace:
        raise InputError(f"the trace of {run} does not describe a run")
    return trace


def _settings(trace: "Trace", current: Settings) -> Settings:
    from expseek.traces.format import settings_of

    arguments = click.get_current_context().params
    given = [name for name, value in arguments.items() if value not in (None, ())]
    return settings_of(trace, current, given)


def _go_on(
    trace: "Trace", settings: Settings, tools: str | None, step: bool, as_json: bool
) -> None:
    from langgraph.checkpoint.memory import InMemorySaver

    from expseek.cli.live import THREAD, drive
    from expseek.graph import wire
    from expseek.graph.continuing import take_up

    agent = _agent(settings, tools)
    graph = wire(agent, InMemorySaver())
    take_up(graph, agent, trace, THREAD, step)
    drive(graph, None, settings, step=step, as_json=as_json)
