"""CPU time of a new process, beside one that imports the main dependencies."""

from collections.abc import Iterator
from statistics import median

from benchmarks.figures import Figure
from benchmarks.rig import Rig, cpu_seconds, python

DEPENDENCIES = ("-c", "import langgraph.graph, langchain_openai, chromadb")
OURS = {
    "`expseek --help`": ("-m", "expseek", "--help"),
    "`import expseek`": ("-c", "import expseek"),
}


def startup(rig: Rig) -> Iterator[Figure]:
    lines = [DEPENDENCIES, *OURS.values()]
    rounds = [[cpu_seconds(python, *line) for line in lines] for _ in range(rig.size(4, 1))]
    # The first round compiles the bytecode.
    baseline, *ours = (1000 * median(times) for times in zip(*rounds[-3:], strict=True))
    for name, spent in zip(OURS, ours, strict=True):
        yield Figure(name, spent, "ms", baseline, "the dependencies", at_most=0.2)
