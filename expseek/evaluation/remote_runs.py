"""Runs the graph on LangGraph servers. A finished run is kept, and so never asked for twice."""

import base64
from pathlib import Path
from typing import Any

from expseek.errors import InputError
from expseek.evaluation.fleet import Fleet
from expseek.evaluation.grading import failure_of
from expseek.evaluation.local_runs import Attempt
from expseek.evaluation.server import RunError
from expseek.evaluation.tasks import Task
from expseek.graph.expectations import expectations_of
from expseek.graph.parcels import Parcel, unpack
from expseek.images import read_image_file
from expseek.models import meter
from expseek.models.replay import Memory
from expseek.nodes.agent import Agent
from expseek.operations.messages import check_image_count
from expseek.settings import RUN_OPTIONS
from expseek.traces import Trace, new_run_id


class RemoteRuns:
    def __init__(self, fleet: Fleet, agent: Agent, remember: Memory) -> None:
        self._fleet, self._agent, self._remember = fleet, agent, remember
        settings = agent.settings
        self._context = {
            **settings.model_dump(mode="json", include=set(RUN_OPTIONS)),
            "temperature": settings.sampling_temperature,
            "briefing": settings.uses_briefing,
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
    return {"type": "image", "base64": data, "mime_type": "application/octet-stream"}
