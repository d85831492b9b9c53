"""The runs of an evaluation as a CSV file."""

import csv
from collections.abc import Mapping
from pathlib import Path

from expseek.errors import InputError
from expseek.evaluation.matching import exact_match
from expseek.evaluation.metrics import Outcome

_COLUMNS = (
    "arm",
    "task",
    "question",
    "gold",
    "answer",
    "correct",
    "reason",
    "run_id",
    "graded_by",
    "exact_match",
)
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def check_destination(path: Path, tasks: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"--csv: there is no folder {path.parent}")
    if path.exists() and path.samefile(tasks):
        raise InputError("--csv would overwrite the task file: name another")


def write_runs(outcomes: Mapping[str, list[Outcome]], path: Path) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerow(_COLUMNS)
        for arm, runs in outcomes.items():
            writer.writerows(map(_as_text, [arm, *_cells(run)]) for run in runs)


def _cells(run: Outcome) -> list[str]:
    task, correct = run.task, "" if run.correct is None else str(run.correct)
    gold = " | ".join(task.answers)
    is_exact = (
        run.correct is not None and not run.withheld and exact_match(run.answer, task.answers)
    )
    return [
        task.id,
        task.question,
        gold,
        run.answer,
        correct,
        run.reason,
        run.run_id,
        run.graded_by,
        str(is_exact),
    ]


def _as_text(cell: str) -> str:
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell
