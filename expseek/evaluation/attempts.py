"""Makes one run of a task: by our graph, by the user's agent, or on LangGraph servers."""

import base64
import mimetypes
import threading
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import openai

from expseek.assignment import Assignment
from expseek.distributed.fleet import Fleet, RunError
from expseek.errors import InputError, ServiceError, StoreError
from expseek.evaluation.grading import failure_of
from expseek.evaluation.own_agent import OwnAgent
from expseek.evaluation.tasks import Task
from expseek.graph import wire
from expseek.graph.serving import Parcel, expectations_of, unpack
from expseek.images import read_image_file
from expseek.messages import check_image_count, question_message
from expseek.models import failures, meter
from expseek.models.replay import Memory
from expseek.run import Agent
from expseek.traces import Trace, new_run_id
from expseek.traces.store import HeldTraces


class Attempt(NamedTuple):
    trace: Trace | None
    """None if the run never started."""
    failure: Exception | None = None


class LocalRuns:
    def __init__(self, agent: Agent, stopped: threading.Event) -> None:
        self._agent, self._stopped = agent, stopped
        self._traces = HeldTraces(agent.traces.folder)  # So a killed job leaves no part of a run.
        self._graph = wire(replace(agent, traces=self._traces))

    def attempt(self, task: Task, seed: int) -> Attempt:
        state: dict[str, Any] = {}
        failure: Exception | None = None
        try:
            images = [self._agent.images.add_file(path) for path in task.images]
            asked = {"messages": [question_message(task.question, images)]}
            for state in self._graph.stream(asked, context={"seed": seed}, stream_mode="values"):  # noqa: B007
                if self._stopped.is_set():
                    raise CancelledError
        except (StoreError, CancelledError):
            raise
        except Exception as error:  # noqa: BLE001  One task must not end the others.
            failure = error
        if not state.get("run_id"):
            return Attempt(None, failure)
        return Attempt(self._traces.take(state["run_id"]), failure)


class HostRuns:
    """The middleware in the user's agent works with the job's settings, knowledge and traces."""

    def __init__(self, host: OwnAgent, agent: Agent, stopped: threading.Event) -> None:
        self._host, self._agent, self._stopped = host, agent, stopped

    def attempt(self, task: Task, seed: int) -> Attempt:
        traces = HeldTraces(self._agent.traces.folder)
        agent = replace(
            self._agent, traces=traces, settings=self._agent.settings.changed(seed=seed)
        )
        state: dict[str, Any] = {}
        failure: Exception | None = None

        def watch(latest: dict[str, Any]) -> None:
            state.update(latest)
            if self._stopped.is_set():
                raise CancelledError

        try:
            self._host.call(_input(task), Assignment(agent), watch)
        except (StoreError, CancelledError):
            raise
        except openai.APIError as error:
            failure = self._explained(error)
        except Exception as error:  # noqa: BLE001  One task must not end the others.
            failure = error
        if "__interrupt__" in state:
            failure = RuntimeError("the agent paused for a person, whom a job does not have")
        if not state.get("run_id"):
            return Attempt(None, failure or RuntimeError("the agent never called its model"))
        return Attempt(traces.take(state["run_id"]), failure)

    def _explained(self, error: openai.APIError) -> ServiceError:
        model = self._agent.models.agent
        key = model.connection.key.get_secret_value() if model.connection.key else ""
        reason = failures.explain(error, model.connection.model_option, "--", key)
        return ServiceError(f"{model.name}: {reason}")


class RemoteRuns:
    """A finished run is kept, and so never asked for twice."""

    def __init__(self, fleet: Fleet, agent: Agent, remember: Memory) -> None:
        self._fleet, self._agent, self._remember = fleet, agent, remember
        settings = agent.settings
        self._context = {
            **settings.run_options,
            "temperature": agent.policy.temperature,
            "briefing": agent.policy.is_briefed or settings.briefing,
            "min_confidence": settings.min_confidence or 0,  # None would leave it to the server.
            "expects": expectations_of(agent).model_dump(),
        }
        if agent.knowledge.is_publisher():
            agent.knowledge.publish()

    def attempt(self, task: Task, seed: int) -> Attempt:
        try:
            check_image_count(len(task.images))
            images = [self._agent.images.add_file(path) for path in task.images]
        except InputError as error:
            return Attempt(None, error)
        context, paid = {**self._context, "seed": seed}, False

        def fault_of(parcel: Parcel) -> str | None:
            meter.count(parcel["trace"]["usage"])
            return failure_of(parcel["trace"])

        def run() -> Trace:
            nonlocal paid
            paid = True
            return unpack(self._fleet.run(_input(task), context, fault_of), self._agent.images)

        key = ["served run", context, task.question, images]
        try:
            trace: Trace = self._remember(key, run, lambda trace: not failure_of(trace), "rollouts")
        except RunError as error:
            return Attempt(None, error.failure)
        if paid:
            return Attempt(trace)
        meter.count(trace["usage"], replayed_seconds=trace["seconds"])
        return Attempt({**trace, "run_id": new_run_id()})


def _input(task: Task) -> dict[str, Any]:
    text = {"type": "text", "text": task.question}
    content = [text, *map(_image_block, task.images)] if task.images else task.question
    return {"messages": [{"role": "user", "content": content}]}


def _image_block(path: Path) -> dict[str, str]:
    """The file as it is, so that both stores give it the same reference."""
    data = base64.b64encode(read_image_file(path, str(path))).decode()
    kind = mimetypes.guess_type(path)[0] or "application/octet-stream"
    return {"type": "image", "base64": data, "mime_type": kind}
