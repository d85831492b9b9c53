"""A run of 100 steps against one of 10, on a checkpointer."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from statistics import mean
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver

from benchmarks import agents
from benchmarks.figures import Figure
from benchmarks.rig import Rig, cpu_seconds

UNITS = {"CPU": "ms", "Peak memory": "kB", "Checkpoints": "kB"}


def graph(rig: Rig) -> Iterator[Figure]:
    return _compare(rig, "graph", agents.graph)


def middleware(rig: Rig) -> Iterator[Figure]:
    """`create_agent` itself copies all messages into each checkpoint, so it is shown alone too."""
    yield from _compare(rig, "middleware", agents.with_middleware)
    yield from _compare(rig, "its agent alone, no logprobs", agents.unmeasured, target=None)


def _compare(
    rig: Rig, name: str, build: Callable[..., Any], target: float | None = 12
) -> Iterator[Figure]:
    few, many = rig.size((10, 100), (2, 3))
    agents.run(build(rig.settings(steps=2)), 2)  # Loads what is loaded on first use.
    short, long = (_costs(rig, build, steps, runs=2 * many // steps) for steps in (few, many))
    for (measure, unit), value, baseline in zip(UNITS.items(), long, short, strict=True):
        title = f"{measure} of {many} steps, {name}"
        yield Figure(title, value, unit, baseline, f"{few} steps", at_most=target)


def _costs(rig: Rig, build: Callable[..., Any], steps: int, runs: int) -> tuple[float, ...]:
    """As many steps in all at either length, so that both meet the garbage collector."""
    settings = rig.settings(steps=steps).changed(max_steps=steps + 1)

    def fresh_run(saver: InMemorySaver) -> Callable[[], None]:
        return partial(agents.run, build(settings, saver), steps)

    seconds = mean(cpu_seconds(fresh_run(InMemorySaver())) for _ in range(runs))
    run = fresh_run(saver := InMemorySaver())
    tracemalloc.start()
    run()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return 1000 * seconds, peak / 1000, _bytes_in([saver.storage, saver.writes, saver.blobs]) / 1000


def _bytes_in(value: object) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return sum(map(_bytes_in, value))
    return len(value) if isinstance(value, bytes) else 0
