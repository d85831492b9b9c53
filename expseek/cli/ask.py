"""expseek ask"""

from pathlib import Path
from typing import Any

import click

from expseek.cli.options import with_settings
from expseek.cli.output import print_json, printable
from expseek.records import Conclusion
from expseek.settings import Settings

_RESULT = ("run_id", *Conclusion.__annotations__, "usage", "seconds", "briefing", "bands", "steps")


@click.command()
@click.argument("question")
@click.option(
    "--image",
    "images",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="An image that the question is about. Repeatable.",
)
@with_settings()
def ask(question: str, images: list[Path], settings: Settings, as_json: bool) -> None:
    """Answer a question, showing each step, its entropy and any guidance."""
    from expseek.cli.live import LiveRun
    from expseek.graph import wire
    from expseek.nodes.agent import assemble
    from expseek.nodes.messages import question_message

    state: dict[str, Any] = {}
    with LiveRun(settings) as live:
        agent = assemble(settings)
        asked = {"messages": [question_message(question, list(map(agent.images.add_file, images)))]}
        for state in wire(agent).stream(
            asked, stream_mode="values", output_keys=[*_RESULT, "messages"]
        ):
            live.show(state)
    if as_json:
        print_json({key: state[key] for key in _RESULT})
    else:
        click.echo(printable(state["messages"][-1].text))
        live.show_closing(state)
