"""expseek ask"""

from pathlib import Path

import click

from expseek.cli.options import step_option, with_settings
from expseek.errors import InputError
from expseek.settings import Settings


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
@step_option
@with_settings()
def ask(question: str, images: list[Path], step: bool, settings: Settings, as_json: bool) -> None:
    """Answer a question, showing each step, its entropy and any guidance."""
    if click.get_current_context().args:
        raise InputError("give one question, and put it in quotes")
    from langgraph.checkpoint.memory import InMemorySaver

    from expseek.cli.driving import drive
    from expseek.graph import wire
    from expseek.nodes.agent import assemble
    from expseek.nodes.messages import question_message
    from expseek.operations.starting import check_question

    check_question(question, len(images))
    agent = assemble(settings)
    asked = {"messages": [question_message(question, list(map(agent.images.add_file, images)))]}
    graph = wire(agent, InMemorySaver() if step else None)
    drive(graph, asked, settings, step=step, as_json=as_json)
