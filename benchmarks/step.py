"""CPU time of a step of 300 tokens with 20 logprobs each, beside LangChain's stock agent."""

from collections.abc import Iterator
from statistics import median

from benchmarks import agents
from benchmarks.figures import Figure
from benchmarks.rig import Rig, cpu_seconds

OURS = {
    "graph": agents.graph,
    "graph with `model=ChatOpenAI()`": agents.graph_on_own_model,
    "middleware": agents.with_middleware,
}


def step(rig: Rig) -> Iterator[Figure]:
    steps, rounds = rig.size((10, 3), (2, 1))
    settings = rig.settings(steps=steps)
    built = [build(settings) for build in (agents.stock, *OURS.values())]
    _, *taken = ([cpu_seconds(agents.run, a, steps) for a in built] for _ in range(1 + rounds))
    stock, *ours = (1000 * median(times) / steps for times in zip(*taken, strict=True))
    for name, spent in zip(OURS, ours, strict=True):
        yield Figure(f"CPU for a step, {name}", spent, "ms", stock, "`create_agent`", at_most=0.25)
