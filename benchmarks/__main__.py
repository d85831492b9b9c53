"""Runs the benchmarks, and prints each measure beside its baseline and target.

Exits with 1 if a target is missed. See docs/benchmarks.md.
"""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory

from benchmarks.figures import COLUMNS, Figure
from benchmarks.rig import Rig, scripted_server
from tests.support.runs import OUTSIDE_VARIABLES, REPOSITORY

Measure = Callable[[Rig], Iterable[Figure]]

ROWS = {
    "step": ["step:step"],
    "intervention": ["prompts:intervention"],
    "prefix": ["prompts:prefix"],
    "throughput": ["load:eval_throughput", "load:abatch_throughput"],
    "memory": ["load:eval_memory", "load:abatch_memory"],
    "length": ["length:graph", "length:middleware"],
    "startup": ["startup:startup"],
    "docs": ["documents:documents"],
    "commands": ["commands:saved_runs", "commands:long_run"],
    "knowledge": ["knowledge:knowledge"],
    "learning": ["learning:learning"],
    "calibration": ["calibration:calibration"],
    "served": ["served:served"],
    "viewer": ["viewer:viewer"],
}


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; or all")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that rows run")
    parser.add_argument(
        "--data",
        type=Path,
        default=REPOSITORY.parent / "shared" / "data",
        help="a folder with the ExpSeek authors' recorded-rollouts/ and banks/EXP-KB.json",
    )
    arguments = parser.parse_args()
    for row in set(arguments.rows) - ROWS.keys():
        parser.error(f"there is no row {row!r}; choose from {', '.join(ROWS)}")
    return arguments


def set_environment(scratch: str, *, quick: bool) -> None:
    """None of the user's keys or settings, and bytecode cached as after an install."""
    for name in [name for name in os.environ if name.startswith(OUTSIDE_VARIABLES)]:
        del os.environ[name]
    os.environ["PYTHONPATH"] = str(REPOSITORY)
    if not quick and os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
        os.environ.setdefault("PYTHONPYCACHEPREFIX", scratch)


def take(measure: Measure, rig: Rig) -> list[Figure]:
    os.chdir(rig.folder)  # Away from any .env file.
    return list(measure(rig))


def run_row(row: str, url: str, arguments: argparse.Namespace) -> Iterator[Figure]:
    """Each part has a process and a folder of its own."""
    for part in ROWS[row]:
        try:
            measure = resolve_name(f"benchmarks.{part}")
        except ModuleNotFoundError as error:
            yield Figure(row, skipped=f"{error.name} is not installed")
            continue
        with TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("fork")) as pool:
            rig = Rig(url, Path(folder), arguments.data.resolve(), arguments.quick)
            yield from pool.submit(take, measure, rig).result()


def main() -> int:
    arguments, results = read_arguments(), {}
    with TemporaryDirectory() as scratch:
        set_environment(scratch, quick=arguments.quick)
        with scripted_server() as url:
            for row in arguments.rows or ROWS:
                results[row] = list(run_row(row, url, arguments))
                if not arguments.json:
                    print_table(row, results[row])
    if arguments.json:
        document = {row: [each.as_json() for each in found] for row, found in results.items()}
        print(json.dumps(document, indent=2))
    missed = any(each.met is False for found in results.values() for each in found)
    return int(missed and not arguments.quick)


def print_table(row: str, figures: list[Figure]) -> None:
    lines = [COLUMNS, ["---"] * len(COLUMNS), *(figure.cells() for figure in figures)]
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    print(f"{row}\n\n{table}\n", flush=True)


if __name__ == "__main__":
    sys.exit(main())
