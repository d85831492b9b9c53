"""Starts a run from a thread's messages."""

from langchain_core.messages import AnyMessage
from langgraph.config import get_config

from expseek.errors import InputError
from expseek.nodes.agent import Agent
from expseek.operations.messages import is_from_user, without_image_data
from expseek.operations.starting import start
from expseek.state import State, Update
from expseek.tools import check_documents
from expseek.traces.format import setup_of


def prepare(state: State, agent: Agent) -> Update:
    messages = _with_stored_images(state["messages"], agent)
    if agent.settings.docs:
        check_documents(agent.settings)
    update = start(messages, agent, agent.tools.own_schemas)
    if agent.tools.are_built_in:
        update["setup"] = setup_of(agent.settings)
    if not _is_subgraph():  # A host's messages are its own.
        pairs = zip(messages, state["messages"], strict=True)
        update["messages"] = [new for new, old in pairs if new is not old]
    return update


def _with_stored_images(messages: list[AnyMessage], agent: Agent) -> list[AnyMessage]:
    """An image that was refused in an earlier turn must not end the thread."""
    latest = next(filter(is_from_user, reversed(messages)), None)
    stored = []
    for message in messages:
        try:
            stored.append(without_image_data(message, agent.images, agent.settings))
        except InputError:
            if message is latest:
                raise
            stored.append(message)
    return stored


def _is_subgraph() -> bool:
    return "|" in get_config()["configurable"].get("checkpoint_ns", "")
