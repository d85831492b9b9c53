"""One `learn`: straight into the knowledge base, or through a draft that has to earn adoption."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from expseek.evaluation.rollouts import Bench
from expseek.evaluation.tasks import Task
from expseek.knowledge import describe
from expseek.learning.learner import Learner, Report
from expseek.learning.validation import check_held_out, validate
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
    if held_out:
        asked = [task.question for task in tasks] + [
            r["run"]["question"] for r in runs if "grade" in r
        ]
        check_held_out(held_out, asked)
    with current.draft() if held_out or review else nullcontext(current) as knowledge:
        learner = Learner(bench, knowledge, parts)
        if tasks:
            learner.from_tasks(tasks, rollouts)
        else:
            learner.from_runs(runs)
        result = Result(learner.report)
        if knowledge is current:
            return result
        change = knowledge.net_change("Learn")
        differs = bool(change.put or change.remove)
        if held_out and differs:
            result.validation = validate(bench, knowledge, held_out)
    passed = not result.validation or result.validation["passed"]
    if differs and (review or not passed):
        result.diff = describe(change, current.snapshot())
        reason = "it awaits review" if passed else "it did not pass --validate"
        result.proposal = current.propose(change, reason)
    else:
        current.learn(change)
    return result
