"""One `learn`: straight into the knowledge base, or through a draft that has to earn adoption."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from expseek.errors import InputError
from expseek.evaluation.arms import compare, new_folder, require_answers, save_report
from expseek.evaluation.metrics import paired_difference, summarise
from expseek.evaluation.rollouts import Bench
from expseek.evaluation.tasks import Task
from expseek.knowledge import KnowledgeBase, describe
from expseek.learning.learner import Learner, Report
from expseek.text import terms
from expseek.traces import Trace


@dataclass
class Result:
    report: Report
    diff: str = ""
    validation: dict[str, Any] | None = None
    proposal: str | None = None
    """The id of what was learned, if it is not adopted."""


def learn_from(
    bench: Bench,
    tasks: Sequence[Task],
    runs: Sequence[Trace],
    rollouts: int,
    parts: Sequence[str],
    held_out: Sequence[Task],
    *,
    review: bool,
) -> Result:
    current = bench.agent.knowledge
    current.check_writable()
    if held_out:
        earlier = bench.agent.traces.summaries()
        asked = [summary.question for summary in earlier if summary.correct is not None]
        asked += [run["run"]["question"] for run in runs if "grade" in run]
        require_answers(bench, held_out)
        _check_held_out(held_out, asked + [task.question for task in tasks])

    def learn_into(knowledge: KnowledgeBase) -> Result:
        learner = Learner(bench, knowledge, parts)
        if tasks:
            learner.from_tasks(tasks, rollouts)
        else:
            learner.from_runs(runs)
        return Result(learner.report)

    if not (held_out or review):
        return learn_into(current)
    with current.draft() as draft:
        result = learn_into(draft)
        change = draft.net_change("Learn")
        differs = bool(change.put or change.remove)
        if held_out and differs:
            result.validation = _validate(bench, draft, held_out)
    passed = not result.validation or result.validation["passed"]
    if differs and (review or not passed):
        result.diff = describe(change, current.snapshot())
        reason = "it awaits review" if passed else "it did not pass --validate"
        result.proposal = current.propose(change, reason)
    else:
        current.learn(change)
    return result


def _check_held_out(tasks: Sequence[Task], learned_from: Iterable[str]) -> None:
    """A question with images may well be worded like another, so it is let through."""
    seen = {tuple(terms(question)) for question in learned_from}
    for task in tasks:
        if not task.images and tuple(terms(task.question)) in seen:
            raise InputError(
                f"--validate: task {task.id} is also learned from, so it proves nothing"
            )


def _validate(bench: Bench, draft: KnowledgeBase, tasks: Sequence[Task]) -> dict[str, Any]:
    """`passed` needs every task scored under both revisions, and no loss of accuracy."""
    tasks = [task for task in tasks if bench.can_grade(task)]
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
