"""Throughput and memory with 64 rollouts at once, through `eval` and through `abatch`."""

import asyncio
import json
import os
import resource
import sys
import threading
from collections.abc import Callable, Iterator

from benchmarks.figures import Figure
from benchmarks.rig import Rig, cpu_clock, require, run_here, wall_seconds
from expseek import create_graph
from tests.support.runs import QUESTION

AT_ONCE = 64
_A_BATCH = 250
Rollouts = Callable[[Rig, int], int]
"""Makes that many runs, and returns the number of their model calls."""


def through_eval(rig: Rig, count: int) -> int:
    options = ("--arms", "full", "--workers", AT_ONCE, "--json")
    return json.loads(run_here("eval", rig.tasks(count), *options))["usage"]["model_calls"]


def through_abatch(_: Rig, count: int) -> int:
    """In batches, because the results of a batch are the caller's memory."""
    graph = create_graph()

    async def batch(numbers: range) -> int:
        inputs = [{"messages": [("user", f"{QUESTION} ({n})")]} for n in numbers]
        results = await graph.abatch(inputs, {"max_concurrency": AT_ONCE})
        return sum(each["usage"]["model_calls"] for each in results)

    batches = (range(count)[start : start + _A_BATCH] for start in range(0, count, _A_BATCH))
    return sum(asyncio.run(batch(numbers)) for numbers in batches)


def _run(rollouts: Rollouts, rig: Rig, count: int, calls_each: int) -> None:
    made = rollouts(rig, count)
    require(made == count * calls_each, f"the runs made {made} calls, not {count * calls_each}")


def _throughput(rig: Rig, name: str, rollouts: Rollouts) -> Iterator[Figure]:
    count, steps, delay = rig.size((2 * AT_ONCE, 5, 2), (2, 2, 0.01))
    rig.point_at(steps=steps)
    rollouts(rig, 1)
    rig.point_at(steps=steps, delay=delay)
    start = cpu_clock()
    rate = count * steps / wall_seconds(_run, rollouts, rig, count, steps)
    yield Figure(f"Throughput, {name}", rate, "calls/s", AT_ONCE / delay, "ideal", at_least=0.85)
    yield Figure("CPU for each of those steps", 1000 * (cpu_clock() - start) / count / steps, "ms")


def _memory(rig: Rig, name: str, rollouts: Rollouts) -> Iterator[Figure]:
    early, count = rig.size((500, 2000), (1, 4))
    rig.point_at(steps=2, tokens=30)
    os.environ["EXPSEEK_BAND"] = "process=0:0 answer=9:9"  # Each search is guided.
    ended, peaks = threading.Event(), []

    def watch() -> None:
        while not ended.wait(0.25) and len(list(rig.folder.glob("home/**/*.jsonl"))) < early:
            pass
        peaks.append(_peak_mb())

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    _run(rollouts, rig, count, 3)
    ended.set()
    watcher.join()
    measure = f"Peak memory after {count:,} runs, {name}"
    yield Figure(measure, _peak_mb(), "MB", peaks[0], f"after {early}", at_most=1.1)
    yield Figure(
        "Its growth for each later run", 1000 * (_peak_mb() - peaks[0]) / (count - early), "kB"
    )


def _peak_mb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def eval_throughput(rig: Rig) -> Iterator[Figure]:
    return _throughput(rig, "`eval`", through_eval)


def abatch_throughput(rig: Rig) -> Iterator[Figure]:
    return _throughput(rig, "`abatch`", through_abatch)


def eval_memory(rig: Rig) -> Iterator[Figure]:
    return _memory(rig, "`eval`", through_eval)


def abatch_memory(rig: Rig) -> Iterator[Figure]:
    return _memory(rig, "`abatch`", through_abatch)
