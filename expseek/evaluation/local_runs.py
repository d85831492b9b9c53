"""Runs the graph in this process."""

import threading
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any, NamedTuple

from expseek.errors import StoreError
from expseek.evaluation.tasks import Task
from expseek.graph import wire
from expseek.nodes.agent import Agent
from expseek.nodes.messages import question_message
from expseek.traces import Trace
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
