"""Starts a run: finds the question, and fixes the seed and the revision of the knowledge."""

import secrets
from datetime import UTC, datetime

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage

from expseek.errors import InputError
from expseek.nodes.agent import Agent
from expseek.nodes.guide import GUIDE_NAME
from expseek.records import Run, Turn, total_usage
from expseek.settings import RUN_OPTIONS
from expseek.state import State, Update
from expseek.text import storable
from expseek.tools import check_documents
from expseek.traces import new_run_id

MAX_QUESTION_CHARS = 100_000


def prepare(state: State, agent: Agent) -> Update:
    settings = agent.settings
    messages = state["messages"]
    turns = _turns(messages)
    question = turns.pop()["question"] if turns else ""
    if not question:
        raise InputError("the question is empty")
    if len(question) > MAX_QUESTION_CHARS:
        raise InputError(f"the question is longer than {MAX_QUESTION_CHARS:,} characters")
    if settings.docs:
        check_documents(settings)
    run = Run(
        question=question,
        instructions="\n\n".join(
            storable(message.text) for message in messages if isinstance(message, SystemMessage)
        ),
        earlier_turns=[turn for turn in turns if turn["question"]],
        started=datetime.now(UTC).isoformat(timespec="milliseconds"),
        model=agent.models.agent.name,
        seed=secrets.randbits(31) if settings.seed is None else settings.seed,
        revision=agent.knowledge.snapshot().revision,
        options=settings.model_dump(mode="json", include=set(RUN_OPTIONS)),
    )
    return {
        "run_id": new_run_id(),
        "run": run,
        "steps": [],
        "bands": {},
        "answer": "",
        "stop_reason": None,
        "confidence": None,
        "citations": [],
        "usage": total_usage(),
    }


def _turns(messages: list[AnyMessage]) -> list[Turn]:
    """Each question with its last reply. Messages in a row from the user are one question."""
    turns: list[Turn] = []
    follows_user = False
    for message in messages:
        text = storable(message.text).strip()
        from_user = isinstance(message, HumanMessage) and message.name != GUIDE_NAME
        if from_user and follows_user and text:
            turns[-1]["question"] = f"{turns[-1]['question']}\n\n{text}".strip()
        elif from_user:
            turns.append(Turn(question=text, answer=""))
        elif turns and isinstance(message, AIMessage) and not message.tool_calls:
            turns[-1]["answer"] = text
        follows_user = from_user
    return turns
