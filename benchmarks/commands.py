"""CPU time of whole commands, start-up included, on a large input against a small one."""

from collections.abc import Iterator

from benchmarks.figures import Figure, side_by_side
from benchmarks.rig import Rig, run_here
from benchmarks.traces import save_runs
from expseek.traces import TraceStore
from tests.support.runs import QUESTION


def saved_runs(rig: Rig) -> Iterator[Figure]:
    few, many = rig.size((50, 5000), (4, 6))
    small, large = (_on_saved_runs(rig, count) for count in (few, many))
    return side_by_side(large, f"{many:,} runs", small, f"{few} runs")


def long_run(rig: Rig) -> Iterator[Figure]:
    few, many = rig.size((3, 100), (3, 4))
    small, large = (_on_one_run(rig, steps) for steps in (few, many))
    return side_by_side(large, f"{many} steps", small, f"{few} steps")


def _on_saved_runs(rig: Rig, count: int) -> dict[str, float]:
    rig.point_at()
    save_runs(TraceStore((home := rig.folder / str(count)) / "traces"), count)
    lines = {
        "`traces list`, none indexed": ("traces", "list"),
        "`traces list`": ("traces", "list"),
        "`feedback`": ("feedback", "run-0001", "--good"),
        "`calibrate`": ("calibrate",),
        "`doctor`": ("doctor",),
        "`ask`": ("ask", QUESTION),
        "`traces delete --all`": ("traces", "delete", "--all"),
    }
    return {name: rig.command(*line, "--home", home) for name, line in lines.items()}


def _on_one_run(rig: Rig, steps: int) -> dict[str, float]:
    rig.point_at(steps=steps)
    store = TraceStore((home := rig.folder / str(steps)) / "traces")
    run_here("ask", QUESTION, "--max-steps", steps + 1, "--home", home)
    (run,) = store.run_ids()
    lines = {
        "`view --html`": ("view", run, "--html", rig.folder / "run.html"),
        "`fork` at the last search": ("fork", run, "--at", steps - 1, "--no-guidance"),
    }
    costs = {name: rig.command(*line, "--home", home) for name, line in lines.items()}
    saved = store.path(run).read_bytes().splitlines(keepends=True)
    store.path(run).write_bytes(b"".join(saved[:-2]))  # As if killed before its answer.
    return costs | {"`resume` before the answer": rig.command("resume", run, "--home", home)}
