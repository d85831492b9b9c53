"""One `learn`: straight into the knowledge base, or through a draft that has to earn adoption."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from expseek.evaluation.rollouts import Bench
from expseek.evaluation.tasks import Task
from expseek.knowledge import KnowledgeBase, describe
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
    current.check_writable()
    if held_out:
        earlier = bench.agent.traces.summaries()
        asked = [summary.question for summary in earlier if summary.correct is not None]
        asked += [run["run"]["question"] for run in runs if "grade" in run]
        check_held_out(held_out, asked + [task.question for task in tasks])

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
            result.validation = validate(bench, draft, held_out)
    passed = not result.validation or result.validation["passed"]
    if differs and (review or not passed):
        result.diff = describe(change, current.snapshot())
        reason = "it awaits review" if passed else "it did not pass --validate"
        result.proposal = current.propose(change, reason)
    else:
        current.learn(change)
    return result
