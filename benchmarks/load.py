"""Throughput and memory with 64 rollouts at once, through `eval` and through `abatch`."""

import asyncio
import json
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
Rollouts = Callable[[Rig, int, int], None]


def through_eval(rig: Rig, count: int, steps: int) -> None:
    options = ("--arms", "full", "--workers", AT_ONCE, "--json")
    paid = json.loads(run_here("eval", rig.tasks(count), *options))["usage"]["model_calls"]
    require(paid == count * steps, f"eval made {paid} calls, not {count * steps}")


def through_abatch(_: Rig, count: int, steps: int) -> None:
    """In batches, because the results of a batch are the caller's memory."""
    graph = create_graph()

    async def batch(numbers: range) -> None:
        inputs = [{"messages": [("user", f"{QUESTION} ({n})")]} for n in numbers]
        results = await graph.abatch(inputs, {"max_concurrency": AT_ONCE})
        require(all(len(each["steps"]) == steps for each in results), "a run ended early")

    for start in range(0, count, _A_BATCH):
        asyncio.run(batch(range(count)[start : start + _A_BATCH]))


def _throughput(rig: Rig, name: str, rollouts: Rollouts) -> Iterator[Figure]:
    count, steps, delay = rig.size((2 * AT_ONCE, 5, 2), (2, 2, 0.01))
    rig.point_at(steps=steps)
    rollouts(rig, 1, steps)
    rig.point_at(steps=steps, delay=delay)
    start = cpu_clock()
    rate = count * steps / wall_seconds(rollouts, rig, count, steps)
    yield Figure(f"Throughput, {name}", rate, "calls/s", AT_ONCE / delay, "ideal", at_least=0.85)
    yield Figure("CPU for each of those steps", 1000 * (cpu_clock() - start) / count / steps, "ms")


def _memory(rig: Rig, name: str, rollouts: Rollouts) -> Iterator[Figure]:
    early, count = rig.size((500, 2000), (1, 4))
    rig.point_at(steps=2, tokens=30)
    ended, peaks = threading.Event(), []

    def watch() -> None:
        while not ended.wait(0.25) and len(list(rig.folder.glob("home/**/*.jsonl"))) < early:
            pass
        peaks.append(_peak_mb())

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    rollouts(rig, count, 2)
    ended.set()
    watcher.join()
    measure = f"Peak memory after {count:,} runs, {name}"
    yield Figure(measure, _peak_mb(), "MB", peaks[0], f"after {early}", at_most=1.1)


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
