"""expseek ask"""

from typing import Any

import click

from expseek.cli.options import with_settings
from expseek.cli.output import print_json, printable
from expseek.errors import InputError
from expseek.settings import Settings

_RESULT = ("run_id", "answer", "stop_reason", "confidence", "citations", "usage", "bands", "steps")


@click.command()
@click.argument("question")
@with_settings()
def ask(question: str, settings: Settings, as_json: bool) -> None:
    """Answer a question, showing each step, its entropy and any guidance."""
    if not question.strip():
        raise InputError("the question is empty")
    from expseek.cli.live import LiveRun
    from expseek.graph import create_graph

    state: dict[str, Any] = {}
    with LiveRun(settings) as live:
        graph = create_graph(settings=settings)
        question_input = {"messages": [("user", question)]}
        for state in graph.stream(question_input, stream_mode="values", output_keys=_KEYS):
            live.show(state)
    if as_json:
        print_json({key: state[key] for key in _RESULT})
    else:
        click.echo(printable(state["messages"][-1].text))
        live.show_closing(state)


_KEYS = [*_RESULT, "messages"]
