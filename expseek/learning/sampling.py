"""The graded rollouts that learning reads. One that was finished before is read back, not rerun."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from expseek.errors import InputError
from expseek.evaluation.cache import fingerprint
from expseek.evaluation.conditions import rollout_conditions
from expseek.evaluation.grading import failure_of
from expseek.evaluation.rollouts import Bench, Runner
from expseek.evaluation.tasks import Task
from expseek.knowledge import EntryKind, KnowledgeBase
from expseek.learning.agreement import grade_by_agreement
from expseek.learning.calibration.samples import CALIBRATION_PREFIX
from expseek.models.meter import metered
from expseek.models.replay import file_stamp
from expseek.traces import Trace

_GRADES = ("grade", "earlier_grades")
_LEARNING_TEMPERATURE = 0.7
_PREFIX = "learn"
_RUN_ID = re.compile(rf"(?:{_PREFIX}|{CALIBRATION_PREFIX})-(?P<task>\w+)(?:-(?P<edition>\w+)-\w+)?")


class Editions:
    """Names the rollouts of a job's tasks. A task gets a new edition whenever a run might differ.

    The id alone tells whether a rollout is outdated, so that is known after its trace is deleted.
    """

    def __init__(self, bench: Bench, tasks: Sequence[Task]) -> None:
        self._traces = bench.agent.traces
        self._questions = {task.question for task in tasks}
        shared = rollout_conditions(bench.agent, bench.agent.knowledge.snapshot())
        self._current = {
            _name(task): bench.cache.edition(
                _name(task), fingerprint([shared, [file_stamp(path) for path in task.images]])
            )
            for task in tasks
        }

    def run_id(self, prefix: str, task: Task, draw: object) -> str:
        return f"{prefix}-{_name(task)}-{self._current[_name(task)]}-{fingerprint(draw)[:8]}"

    def is_outdated(self, run_id: str) -> bool:
        """Whether it is a rollout of one of these tasks, from another edition."""
        if not (parts := _RUN_ID.fullmatch(run_id)):
            return False
        if parts["edition"]:
            return self._current.get(parts["task"], parts["edition"]) != parts["edition"]
        with suppress(InputError):  # The ids of 0.1.0 do not name their task.
            trace = self._traces.get(run_id)
            return trace is not None and trace["run"]["question"] in self._questions
        return False

    def mark_outdated(self) -> None:
        for run in self._traces.summaries():
            if run.task and not run.outdated and self.is_outdated(run.run_id):
                self._traces.note(run.run_id, {"outdated": True})


def _name(task: Task) -> str:
    return fingerprint([task.question, [path.absolute() for path in task.images]])[:12]


def sample_rollouts(
    bench: Bench, editions: Editions, knowledge: KnowledgeBase, tasks: Sequence[Task], count: int
) -> list[tuple[Task, Trace]]:
    """Unguided, and warmer than `ask`: there is nothing to compare if all rollouts agree."""
    settings = bench.settings
    chosen = settings.temperature is not None or settings.method == "paper"
    temperature = settings.sampling_temperature if chosen else _LEARNING_TEMPERATURE
    agent = replace(bench.agent, knowledge=knowledge)
    runner = bench.runner(agent, trigger="never", temperature=temperature, min_confidence=None)
    return _sample(runner, editions, "rollouts", _PREFIX, tasks, range(count), "")


def sample_trials(
    bench: Bench,
    editions: Editions,
    knowledge: KnowledgeBase,
    tasks: Sequence[Task],
    *,
    guided: bool,
) -> list[tuple[Task, Trace]]:
    """One run of each task as `ask` would now make it, with every answer guided or none."""
    stored = knowledge.snapshot()
    kinds: list[EntryKind] = ["experience", "skill"]
    if guided:
        kinds.append("answer")
    helped_by = [entry.text for kind in kinds for entry in stored.entries(kind)]
    runner = bench.runner(
        replace(bench.agent, knowledge=knowledge),
        trigger="always" if guided else "never",
        guide_steps="answer",
        min_confidence=None,
    )
    return _sample(
        runner,
        editions,
        "trial runs",
        CALIBRATION_PREFIX,
        tasks,
        [0],
        fingerprint([guided, helped_by]),
    )


def _sample(
    runner: Runner,
    editions: Editions,
    stage: str,
    prefix: str,
    tasks: Sequence[Task],
    numbers: Sequence[int],
    variant: str,
) -> list[tuple[Task, Trace]]:
    traces = runner.bench.agent.traces

    def rollout(job: tuple[Task, int]) -> Trace:
        task, number = job
        run_id = editions.run_id(prefix, task, [runner.seed(task, number), variant])
        saved = traces.get(run_id)
        if saved is None or failure_of(saved):
            with metered() as meter:
                trace: Trace = {**runner.run(task, number), "run_id": run_id}
            trace["oldest_reply"] = min(meter.oldest_reply, time.time())
            traces.put(trace)
            return trace
        runner.bench.cache.replayed.add("rollouts", run_id, saved["oldest_reply"])
        runner.bench.note_outcome(task, None)
        if saved["grade"]["by"] == "feedback" or not task.answers:
            return saved
        return regrade(saved, runner.bench.grader.graded(saved, task.answers))

    def regrade(saved: Trace, graded: Trace) -> Trace:
        if graded["grade"] != saved["grade"]:
            traces.note(saved["run_id"], {key: graded.get(key, {}) for key in _GRADES})
        return graded

    jobs = [(task, number) for task in tasks for number in numbers]
    runs = runner.bench.each(stage, rollout, jobs)
    runner.bench.check_model()
    for place, task in enumerate(tasks):
        start = place * len(numbers)
        group = runs[start : start + len(numbers)]
        if not task.answers:
            for offset, (run, grade) in enumerate(
                zip(group, grade_by_agreement(group), strict=True)
            ):
                if run["grade"]["by"] in ("unscored", "agreement"):  # A known grade stands.
                    runs[start + offset] = regrade(run, {**run, "grade": grade})
    return [(task, run) for (task, _), run in zip(jobs, runs, strict=True)]
