"""The graph under `langgraph dev`, beside the same run in this process."""

from collections.abc import Iterator
from statistics import median

import langgraph_api  # noqa: F401  Without it the row is skipped.
from langgraph_sdk import get_sync_client

from benchmarks.figures import Figure
from benchmarks.rig import Rig, require, wall_seconds
from expseek import create_graph
from tests.support.runs import QUESTION
from tests.support.served import langgraph_dev


def served(rig: Rig) -> Iterator[Figure]:
    lengths = rig.size((10, 100), (2,))
    graph = create_graph(settings=rig.settings(steps=1000).changed(briefing=False))
    asked = {"messages": [{"role": "user", "content": QUESTION}]}
    with langgraph_dev(rig.folder / "server") as url:
        client = get_sync_client(url=url, api_key=None)
        (assistant,) = client.assistants.search()

        def remotely(steps: int) -> float:
            """The run's own span, without the second or so that it waits in the queue."""
            thread = client.threads.create()["thread_id"]
            options = {"input": asked, "context": {"max_steps": steps}, "stream_mode": "updates"}
            parts = client.runs.stream(thread, assistant["assistant_id"], **options)
            next(part for part in parts if part.event == "updates")
            seconds = wall_seconds(list, parts)
            taken = client.threads.get_state(thread)["values"]["steps"]
            require(len(taken) == steps, f"the served run took {len(taken)} steps")
            return seconds

        def here(steps: int) -> float:
            updates = graph.stream(asked, context={"max_steps": steps}, stream_mode="updates")
            next(updates)
            return wall_seconds(list, updates)

        remotely(2), here(2)
        for steps in lengths:
            rounds = [(remotely(steps), here(steps)) for _ in range(rig.size(3, 1))]
            there, local = map(median, zip(*rounds, strict=True))
            yield Figure(f"Wall time of {steps} steps, served", there, "s", local, "in process")
