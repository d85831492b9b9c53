"""Drives a run in the terminal, through its pauses, and prints its result."""

from collections.abc import Mapping
from typing import Any

import click
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from expseek.cli.live import LiveRun
from expseek.cli.output import print_json, printable
from expseek.cli.pausing import choose_guidance
from expseek.graph import Graph
from expseek.nodes.messages import closing_message
from expseek.records import Conclusion
from expseek.settings import Settings

THREAD: RunnableConfig = {"configurable": {"thread_id": "terminal"}}
_RESULT = ("run_id", *Conclusion.__annotations__, "usage", "seconds", "briefing", "bands", "steps")


def drive(graph: Graph, given: Any, settings: Settings, *, step: bool, as_json: bool) -> None:
    """`given` is the graph's input, or None for a run that is already in `THREAD`."""
    state: dict[str, Any] = {}
    with LiveRun(settings) as live:
        while True:
            for state in graph.stream(
                given, THREAD, context={"step": step}, stream_mode="values", output_keys=_RESULT
            ):
                live.show(state)
            if not (pauses := state.get("__interrupt__")):
                break
            live.stop_spinner()
            given = Command(resume=choose_guidance(pauses[0].value))
    report(state, settings, as_json=as_json)


def report(state: Mapping[str, Any], settings: Settings, *, as_json: bool) -> None:
    if as_json:
        print_json({key: state[key] for key in _RESULT})
    else:
        click.echo(printable(closing_message(state["answer"], state["stop_reason"]).text))
        LiveRun(settings).show_closing(state)
