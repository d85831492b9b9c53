"""Starts a run: finds the question, fixes the seed and the revision, and writes the briefing."""

import secrets
from datetime import UTC, datetime

from langchain_core.messages import AnyMessage, SystemMessage
from langgraph.config import get_config

from expseek.errors import InputError
from expseek.guidance.conclusion import check_can_abstain, no_conclusion
from expseek.guidance.recall import Recall
from expseek.nodes.agent import Agent
from expseek.nodes.messages import check_image_count, is_from_user, turns_of, without_image_data
from expseek.protocol.pictures import pictures_of
from expseek.records import Run, Turn
from expseek.settings import RUN_OPTIONS
from expseek.state import State, Update
from expseek.text import storable
from expseek.tools import check_documents
from expseek.traces import new_run_id

MAX_QUESTION_CHARS = 100_000


def prepare(state: State, agent: Agent) -> Update:
    settings = agent.settings
    messages = _with_stored_images(state["messages"], agent)
    turns = turns_of(messages)
    if not turns or not turns[-1]["question"]:
        raise InputError("the question is empty")
    *earlier, turn = turns
    if len(turn["question"]) > MAX_QUESTION_CHARS:
        raise InputError(f"the question is longer than {MAX_QUESTION_CHARS:,} characters")
    check_image_count(len(turn["images"]))
    if settings.docs:
        check_documents(settings)
    knowledge = agent.knowledge.snapshot(agent.revision)
    check_can_abstain(settings, agent.models.agent.name, knowledge)
    run = Run(
        question=turn["question"],
        images=turn["images"],
        instructions="\n\n".join(
            storable(message.text) for message in messages if isinstance(message, SystemMessage)
        ),
        earlier_turns=[each for each in earlier if _was_acceptable(each)],
        briefing=None,
        started=datetime.now(UTC).isoformat(timespec="milliseconds"),
        model=agent.models.agent.name,
        seed=secrets.randbits(31) if settings.seed is None else settings.seed,
        revision=knowledge.revision,
        options=settings.model_dump(mode="json", include=set(RUN_OPTIONS)),
    )
    if settings.briefing:
        pictures = pictures_of(agent.images, run["images"], run)
        in_stages = settings.method == "paper"
        recall = Recall(run["question"], pictures, agent.models.guide, knowledge, in_stages)
        run["briefing"] = recall.brief()
    lightened = [
        new for new, old in zip(messages, state["messages"], strict=True) if new is not old
    ]
    return {
        "messages": [] if _is_subgraph() else lightened,  # A host's messages are its own.
        "run_id": new_run_id(),
        "run": run,
        "briefing": run["briefing"],
        "steps": [],
        "bands": {},
        **no_conclusion(),
    }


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


def _was_acceptable(turn: Turn) -> bool:
    return bool(turn["question"] or turn["images"]) and len(turn["question"]) <= MAX_QUESTION_CHARS


def _is_subgraph() -> bool:
    return "|" in get_config()["configurable"].get("checkpoint_ns", "")
