"""Compares variants of the agent on the same questions and seeds, and saves the results."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson

from expseek.errors import InputError
from expseek.evaluation.groups import grouped
from expseek.evaluation.metrics import Outcome, outcome_of, paired_difference, summarise
from expseek.evaluation.rollouts import Bench, Runner, nothing_scored
from expseek.evaluation.tasks import Task
from expseek.private import open_file
from expseek.traces import TraceStore, new_run_id
from expseek.traces.home import REPORT
from expseek.traces.store import NoHistory

BASELINE = "none"
UNLEARNED = "unlearned"
ARMS: dict[str, dict[str, Any]] = {
    BASELINE: {"trigger": "never", "briefing": False},
    "full": {},
    UNLEARNED: {"min_confidence": None},
    "paper": {"method": "paper"},
    "process-only": {"guide_steps": "process"},
    "answer-only": {"guide_steps": "answer"},
    "no-bank": {"guidance": "no-bank"},
    "retrieval": {"guidance": "retrieval"},
    "always": {"trigger": "always"},
    "judge": {"trigger": "judge"},
    "skills-only": {"trigger": "never", "briefing": True},
}

_GROUP_FIGURES = ("n", "runs", "unscored", "accuracy", "score", "exact_match", "f1", "tokens")
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def arm_runners(bench: Bench, names: Sequence[str]) -> dict[str, Runner]:
    """All arms sample alike, so that they differ by their help alone and share their steps."""
    for name in names or [""]:
        if name not in ARMS:
            raise InputError(f"--arms: there is no arm {name!r}; choose from {', '.join(ARMS)}")
    # Unless one is given, a user's agent keeps its model's own.
    temperature = bench.settings.temperature if bench.own.agent else bench.agent.policy.temperature
    no_runs = NoHistory(bench.agent.traces.folder)
    agents = {UNLEARNED: replace(bench.agent, revision=0, earlier_runs=no_runs)}
    return {
        name: bench.runner(agents.get(name, bench.agent), temperature=temperature, **ARMS[name])
        for name in names
    }


def require_answers(bench: Bench, tasks: Sequence[Task]) -> None:
    if not any(map(bench.can_grade, tasks)):
        raise InputError(
            "these tasks have no answers to grade against: add an 'answer' column or a --metric"
        )


def compare(
    bench: Bench, runners: Mapping[str, Runner], tasks: Sequence[Task], rollouts: int, folder: Path
) -> dict[str, list[Outcome]]:
    """Each arm's outcomes, task by task. Its traces go into a folder of its name."""
    require_answers(bench, tasks)

    def run(job: tuple[Task, int, str]) -> Outcome:
        task, number, arm = job
        trace = runners[arm].run(task, number)
        TraceStore(folder / arm).put(trace)
        return outcome_of(task, trace)

    jobs = [(task, number, arm) for task in tasks for number in range(rollouts) for arm in runners]
    outcomes = bench.each("runs", run, jobs)
    bench.check_model()
    return {arm: outcomes[place :: len(runners)] for place, arm in enumerate(runners)}


def arm_figures(
    outcomes: Mapping[str, list[Outcome]], columns: Sequence[str] = ()
) -> dict[str, dict[str, Any]]:
    apart = {
        column: {arm: grouped(runs, column) for arm, runs in outcomes.items()} for column in columns
    }
    return {
        arm: {
            **summarise(runs),
            **_differences(outcomes, arm),
            "by": {column: _group_figures(groups, arm) for column, groups in apart.items()},
        }
        for arm, runs in outcomes.items()
    }


def _group_figures(groups: Mapping[str, dict[str, list[Outcome]]], arm: str) -> dict[str, Any]:
    """`groups` has each arm's outcomes by the value of one column."""
    figures = {}
    for value, runs in groups[arm].items():
        whole, within = summarise(runs), {name: each[value] for name, each in groups.items()}
        figures[value] = {key: whole[key] for key in _GROUP_FIGURES} | _differences(within, arm)
    return figures


def _differences(outcomes: Mapping[str, list[Outcome]], arm: str) -> dict[str, Any]:
    def against(other: str) -> dict[str, Any] | None:
        is_compared = other in outcomes and arm != other
        return paired_difference(outcomes[arm], outcomes[other]) if is_compared else None

    return {
        "difference": against(BASELINE),
        "against_unlearned": against(UNLEARNED) if arm != BASELINE else None,
    }


def check_scored(outcomes: Mapping[str, list[Outcome]]) -> None:
    runs = [run for arm in outcomes.values() for run in arm]
    if all(run.correct is None for run in runs):
        raise nothing_scored(run.reason for run in runs)


def new_folder(bench: Bench) -> Path:
    return bench.settings.home / "evaluations" / new_run_id()


def save_report(report: Mapping[str, Any], folder: Path) -> None:
    with open_file(folder / REPORT, "wb") as file:
        file.write(orjson.dumps(report, option=orjson.OPT_INDENT_2))


def check_destination(path: Path, tasks: Path | None) -> None:
    if not path.parent.is_dir():
        raise InputError(f"--csv: there is no folder {path.parent}")
    if tasks and path.exists() and path.samefile(tasks):
        raise InputError("--csv would overwrite the task file: name another")


def write_runs(outcomes: Mapping[str, list[Outcome]], path: Path) -> None:
    """As a CSV file."""
    rows = [_row(arm, run) for arm, runs in outcomes.items() for run in runs]
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerow(rows[0].keys())
        writer.writerows(map(_as_text, row.values()) for row in rows)


def _row(arm: str, run: Outcome) -> dict[str, str]:
    return {
        "arm": arm,
        "task": run.task.id,
        "question": run.task.question,
        "gold": " | ".join(run.task.answers),
        "answer": run.answer,
        "correct": "" if run.correct is None else str(run.correct),
        "reason": run.reason,
        "run_id": run.run_id,
        "graded_by": run.graded_by,
        "exact_match": str(run.is_exact),
    }


def _as_text(cell: str) -> str:
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell
