"""Runs a job's rollout on a server: what the job expects of it, and what it sends back."""

import base64
import hashlib
import threading
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TypedDict

from pydantic import BaseModel, JsonValue

from expseek.errors import InputError
from expseek.images import ImageStore
from expseek.run import Agent
from expseek.settings import Settings, flag
from expseek.tools.documents.scanning import scan
from expseek.traces import Trace, read_trace
from expseek.traces.store import NoHistory

# They change what a run does, and a client may not set them.
_SERVER_SETTINGS = {
    "embedding_model", "top_logprobs", "max_tokens", "context_tokens", "observation_chars",
    "summarize_pages", "python_seconds", "python_memory_mb", "max_run_tokens", "max_run_seconds",
    "model_size", "guide_size",
}  # fmt: skip
_reading = threading.Lock()


class MismatchError(InputError):
    """A ValueError, so a LangGraph server passes its message on to the client."""


class Expectations(BaseModel):
    """What is None, or not among the `settings`, is left to the server."""

    model: str
    guide_model: str
    judge_model: str | None = None
    revision: int
    token: str
    has_history: bool = True
    """Whether earlier runs may give provisional bands."""
    web: bool | None = None
    documents: str | None = None
    """A digest of their names and bytes."""
    settings: dict[str, JsonValue] = {}


def expectations_of(agent: Agent) -> Expectations:
    knowledge, settings = agent.knowledge.snapshot(agent.revision), agent.settings
    given = _SERVER_SETTINGS & settings.model_fields_set
    return Expectations(
        model=agent.models.agent.name,
        guide_model=agent.models.guide.name,
        judge_model=agent.models.judge.name if settings.trigger == "judge" else None,
        revision=knowledge.revision,
        token=knowledge.token,
        has_history=not isinstance(agent.earlier_runs, NoHistory),
        web=settings.uses_web if settings.docs else settings.web,
        documents=documents_digest(settings),
        settings=settings.model_dump(mode="json", include=given),
    )


def as_expected(agent: Agent, expected: Expectations) -> Agent:
    """The agent, held to the expected revision of the knowledge."""
    if not agent.settings.save_traces:
        raise MismatchError("it saves no traces, so it has none to send")
    agent = replace(agent, revision=expected.revision, hides_own_lessons=True)
    try:
        agent.knowledge.snapshot()  # Catches up with a Chroma server that was begun again.
        found = expectations_of(agent)
    except InputError as error:
        raise MismatchError(f"it cannot read the job's knowledge ({error})") from error
    for role in ("model", "guide_model", "judge_model"):
        if (theirs := getattr(expected, role)) not in (None, ours := getattr(found, role)):
            raise MismatchError(f"its {role.replace('_', ' ')} is {ours}, not {theirs}")
    for name in sorted(_SERVER_SETTINGS & expected.settings.keys()):
        if (ours := getattr(agent.settings, name)) != (theirs := expected.settings[name]):
            shown = "not set" if ours is None else ours
            raise MismatchError(f"its {flag(name)} is {shown}, and the job's is {theirs}")
    if expected.web is False and agent.settings.uses_web:
        raise MismatchError("it uses the web, which the job has off")
    if expected.web and not agent.settings.uses_web:
        raise MismatchError("it has the web off, which the job uses")
    if expected.documents not in (None, found.documents):
        raise MismatchError("its --docs does not hold the same files as the job's")
    if found.token != expected.token:
        raise MismatchError(f"its revision {found.revision} is of another knowledge base")
    return agent


def with_expected_history(agent: Agent, expected: Expectations | None) -> Agent:
    if expected is None or expected.has_history:
        return agent
    return replace(agent, earlier_runs=NoHistory(agent.traces.folder))


def documents_digest(settings: Settings) -> str | None:
    if settings.docs is None:
        return None
    found = scan(settings.docs, settings.home)
    with _reading:
        return _digest(found.folder, frozenset(found.signatures.items()))


@lru_cache(maxsize=1)
def _digest(folder: Path, signatures: frozenset[tuple[str, str]]) -> str:
    """Files are read again only after a change."""
    digest = hashlib.sha256()
    for name, _ in sorted(signatures):
        with suppress(OSError), (folder / name).open("rb") as file:  # The tools skip it too.
            digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


class Parcel(TypedDict):
    """A finished run on its way from a server to its job."""

    trace: Trace
    images: dict[str, str]
    """The files that the run's tools made, in base64, by reference."""


def pack(agent: Agent, run_id: str) -> Parcel:
    trace = read_trace(agent.traces.path(run_id))
    trace.pop("setup", None)  # The server's addresses and paths are not for its clients.
    made = {image for step in trace["steps"] for image in step["images"]}
    files = {image: agent.images.original(image) for image in made - set(trace["run"]["images"])}
    images = {image: base64.b64encode(file.read_bytes()).decode() for image, file in files.items()}
    return Parcel(trace=trace, images=images)


def unpack(parcel: Parcel, store: ImageStore) -> Trace:
    """An image that the server had to convert has other bytes, and so gets another reference."""
    trace = parcel["trace"]
    stored = {
        image: store.add(base64.b64decode(data), image) for image, data in parcel["images"].items()
    }
    for step in trace["steps"]:
        step["images"] = [stored.get(image, image) for image in step["images"]]
    return trace
