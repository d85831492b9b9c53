"""Tries a draft of the knowledge against the current one, on tasks that it was not learned from."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from expseek.errors import InputError
from expseek.evaluation.arms import compare, new_folder, require_answers, save_report
from expseek.evaluation.metrics import paired_difference, summarise
from expseek.evaluation.rollouts import Bench
from expseek.evaluation.tasks import Task
from expseek.knowledge import KnowledgeBase
from expseek.text import terms


def check_held_out(tasks: Sequence[Task], learned_from: Iterable[str]) -> None:
    """A question with images may well be worded like another, so it is let through."""
    require_answers(tasks)
    seen = {tuple(terms(question)) for question in learned_from}
    for task in tasks:
        if not task.images and tuple(terms(task.question)) in seen:
            raise InputError(
                f"--validate: task {task.id} is also learned from, so it proves nothing"
            )


def validate(bench: Bench, draft: KnowledgeBase, tasks: Sequence[Task]) -> dict[str, Any]:
    """`passed` needs every task scored under both revisions, and no loss of accuracy."""
    tasks = [task for task in tasks if task.answers]
    runners = {
        "current": bench.runner(bench.agent),
        "proposed": bench.runner(replace(bench.agent, knowledge=draft)),
    }
    folder = new_folder(bench)
    outcomes = compare(bench, runners, tasks, 1, folder)
    difference = paired_difference(outcomes["proposed"], outcomes["current"])
    figures = {name: summarise(runs) for name, runs in outcomes.items()}
    arms = {**figures, "proposed": {**figures["proposed"], "difference": difference}}
    save_report({"arms": arms, "traces": str(folder), "judge": bench.judge()}, folder)
    return {
        **figures,
        "difference": difference,
        "passed": bool(
            difference and difference["n"] == len(tasks) and difference["accuracy"] >= 0
        ),
        "traces": str(folder),
    }
