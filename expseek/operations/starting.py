"""Starts a run: fixes the seed and the revision, and writes the briefing."""

import hashlib
import json
import secrets
from datetime import UTC, datetime
from typing import Any

from langchain_core.messages import AnyMessage, SystemMessage

from expseek.errors import InputError
from expseek.guidance.conclusion import check_can_abstain, no_conclusion
from expseek.guidance.recall import Recall
from expseek.operations.coach import Coach
from expseek.operations.messages import check_image_count, turns_of
from expseek.protocol.pictures import pictures_of
from expseek.protocol.transcript import describe_tool
from expseek.records import Run, Turn
from expseek.settings import RUN_OPTIONS, Settings
from expseek.state import Update
from expseek.text import clip, storable
from expseek.traces import new_run_id

MAX_QUESTION_CHARS = 100_000
_TOOL_CHARS = 200

Schemas = list[dict[str, Any]]


class UnusableQuestionError(InputError):
    """The latest message from the user cannot start a run."""


def start(
    messages: list[AnyMessage], coach: Coach, tools: Schemas | None, *, in_host: bool = False
) -> Update:
    """`messages` hold their images as references. `tools` are the caller's own, if it gave any."""
    settings = coach.settings
    turns = turns_of(messages)
    *earlier, turn = turns or [Turn(question="", images=[], answer="")]
    check_question(turn["question"], len(turn["images"]))
    knowledge = coach.knowledge.snapshot(coach.revision)
    run = Run(
        question=turn["question"],
        images=turn["images"],
        instructions="\n\n".join(
            storable(message.text) for message in messages if isinstance(message, SystemMessage)
        ),
        earlier_turns=[each for each in earlier if _was_acceptable(each)],
        briefing=None,
        started=now(),
        model=coach.models.agent.name,
        seed=secrets.randbits(31) if settings.seed is None else settings.seed,
        revision=knowledge.revision,
        options=run_options(settings),
        work=_work(settings, tools),
    )
    if in_host:
        run["host_tools"] = [clip(describe_tool(tool), _TOOL_CHARS) for tool in tools or ()]
    check_can_abstain(settings, run, knowledge)
    if settings.uses_briefing:
        pictures = pictures_of(coach.images, run["images"], run)
        in_stages = settings.method == "paper"
        recall = Recall(run["question"], pictures, coach.models.guide, knowledge, in_stages)
        run["briefing"] = recall.brief()
    return {
        "run_id": new_run_id(),
        "run": run,
        "briefing": run["briefing"],
        "steps": [],
        "bands": {},
        **no_conclusion(),
    }


def check_question(question: str, image_count: int) -> None:
    if not question.strip():
        raise UnusableQuestionError("the question is empty")
    if len(question) > MAX_QUESTION_CHARS:
        raise UnusableQuestionError(
            f"the question is longer than {MAX_QUESTION_CHARS:,} characters"
        )
    check_image_count(image_count)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def run_options(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", include=set(RUN_OPTIONS))


def _work(settings: Settings, tools: Schemas | None) -> str:
    built_in = [str(settings.docs), str(settings.uses_web)]
    sources = built_in if tools is None else sorted(tool["name"] for tool in tools)
    return hashlib.sha256(json.dumps(sources).encode()).hexdigest()[:16]


def _was_acceptable(turn: Turn) -> bool:
    return bool(turn["question"] or turn["images"]) and len(turn["question"]) <= MAX_QUESTION_CHARS
