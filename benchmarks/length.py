"""A run of 100 steps against one of 10, on a checkpointer."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks import agents
from benchmarks.figures import Figure
from benchmarks.rig import Rig, cpu_seconds

UNITS = {"CPU": "ms", "Peak memory": "kB", "Checkpoints": "kB"}
Build = Callable[..., Any]


def graph(rig: Rig) -> Iterator[Figure]:
    yield from _figures(rig, "graph", *_costs(rig, agents.graph))
    guided = _costs(rig, agents.graph, trigger="always", guide_steps="process")
    yield from _figures(rig, "graph, every other one guided", *guided)
    yield from _figures(
        rig, "graph, never trimmed", *_costs(rig, agents.graph, context_tokens=10**6)
    )


def middleware(rig: Rig) -> Iterator[Figure]:
    """The agent's own messages, and how they are stored and sent, are out of its hands."""
    alone, both = _costs(rig, agents.unmeasured, agents.with_middleware)
    cpu, _, checkpoints = _figures(rig, "added by the middleware", both - alone)
    yield from (cpu, checkpoints)  # Peaks of memory do not subtract.
    yield from _figures(rig, "its `create_agent` alone", alone, target=None)
    yield from _figures(rig, "the two together", both, target=None)


def _lengths(rig: Rig) -> tuple[int, int]:
    return rig.size((10, 100), (2, 3))


def _figures(rig: Rig, name: str, costs: np.ndarray, target: float | None = 12) -> Iterator[Figure]:
    few, many = _lengths(rig)
    for (measure, unit), short, long in zip(UNITS.items(), *costs.tolist(), strict=True):
        title = f"{measure} of {many} steps, {name}"
        yield Figure(title, long, unit, short, f"{few} steps", at_most=target)


def _costs(rig: Rig, *builds: Build, **options: Any) -> np.ndarray:
    """By build, length and measure. Rounds are interleaved, so that a slow spell hits all alike."""
    few, many = _lengths(rig)

    def fresh_run(build: Build, steps: int, saver: InMemorySaver) -> Callable[[], None]:
        """With the default gate, in a home that has no earlier runs to take a band from."""
        home = Path(mkdtemp(dir=rig.folder))
        settings = rig.settings(steps=steps)
        settings = settings.changed(max_steps=steps + 1, band={}, home=home, **options)
        return partial(agents.run, build(settings, saver), steps)

    def milliseconds(build: Build, steps: int) -> float:
        """As many steps in all at either length, so that both meet the garbage collector."""
        runs = (fresh_run(build, steps, InMemorySaver()) for _ in range(many // steps))
        return 1000 * float(np.mean([cpu_seconds(run) for run in runs]))

    def kilobytes(build: Build, steps: int) -> list[float]:
        run = fresh_run(build, steps, saver := InMemorySaver())
        tracemalloc.start()
        run()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return [peak / 1000, _bytes_in([saver.storage, saver.writes, saver.blobs]) / 1000]

    def each(measure: Callable[[Build, int], Any]) -> list[list[Any]]:
        return [[measure(build, steps) for steps in (few, many)] for build in builds]

    _, *rounds = (each(milliseconds) for _ in range(1 + rig.size(5, 1)))
    return np.dstack([np.median(rounds, axis=0), each(kilobytes)])


def _bytes_in(value: object) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return sum(map(_bytes_in, value))
    return len(value) if isinstance(value, bytes) else 0
