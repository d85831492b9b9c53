"""The graded rollouts that learning reads. One that was finished before is read back, not rerun."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from expseek.errors import InputError
from expseek.evaluation.cache import fingerprint
from expseek.evaluation.conditions import rollout_conditions
from expseek.evaluation.grading import failure_of, unscored
from expseek.evaluation.rollouts import Bench, Runner
from expseek.evaluation.tasks import Task
from expseek.guidance.evidence import content_words, is_supported
from expseek.knowledge import EntryKind, KnowledgeBase
from expseek.learning.calibration.samples import CALIBRATION_PREFIX
from expseek.models.meter import metered
from expseek.models.replay import file_stamp
from expseek.records import run_images
from expseek.traces import Grade, Trace, TraceStore

_PREFIX = "learn"
_RUN_ID = re.compile(rf"(?:{_PREFIX}|{CALIBRATION_PREFIX})-(?P<task>\w+)(?:-(?P<edition>\w+)-\w+)?")

_AGREE = 0.6
_DISAGREE = 0.3


class Editions:
    """Names a job's rollouts. A task gets a new edition whenever a run or its gold might differ.

    The id alone tells whether a rollout is outdated, so that is known after its trace is deleted.
    """

    def __init__(self, bench: Bench, tasks: Sequence[Task]) -> None:
        self._traces = bench.agent.traces
        self._questions = {task.question for task in tasks}
        shared = rollout_conditions(
            bench.agent, bench.agent.knowledge.snapshot(), bench.own.agent_stamp
        )
        self._current = {}
        for task in tasks:
            conditions = fingerprint([shared, list(map(file_stamp, task.images))])
            gold = bench.standard(task)  # If empty, any that it had before.
            self._current[_name(task)] = bench.cache.edition(_name(task), conditions + gold)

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
    bench: Bench,
    editions: Editions,
    knowledge: KnowledgeBase,
    tasks: Sequence[Task],
    count: int,
    temperature: float,
) -> list[tuple[Task, Trace]]:
    """`count` unguided runs of each task."""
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
        if saved["grade"]["by"] == "feedback" or not runner.bench.can_grade(task):
            return saved
        return regraded(traces, saved, runner.bench.graded(saved, task))

    jobs = [(task, number) for task in tasks for number in numbers]
    runs = runner.bench.each(stage, rollout, jobs)
    runner.bench.check_model()
    for place, task in enumerate(tasks):
        start = place * len(numbers)
        group = runs[start : start + len(numbers)]
        if not runner.bench.can_grade(task):
            for offset, (run, grade) in enumerate(
                zip(group, grade_by_agreement(group), strict=True)
            ):
                if run["grade"]["by"] in ("unscored", "agreement"):  # A known grade stands.
                    runs[start + offset] = regraded(traces, run, {**run, "grade": grade})
    return [(task, run) for (task, _), run in zip(jobs, runs, strict=True)]


def regraded(traces: TraceStore, saved: Trace, graded: Trace) -> Trace:
    """Saves the grades of `graded`, if they are new, and returns it."""
    if graded["grade"] != saved.get("grade"):
        grades = {"grade": graded["grade"], "earlier_grades": graded.get("earlier_grades", {})}
        traces.note(saved["run_id"], grades)
    return graded


def grade_by_agreement(runs: list[Trace]) -> list[Grade]:
    """Provisional grades for a question with no gold answer.

    Right: supported, and agreed with by most runs. Wrong: at odds with all the right ones.
    """
    finished = [run for run in runs if not failure_of(run)]

    def is_sound(run: Trace) -> bool:
        agreeing = sum(_overlap(run, other) >= _AGREE for other in finished)
        return agreeing >= 2 and agreeing > len(runs) / 2 and _has_support(run)

    sound = [run for run in finished if is_sound(run)]

    def grade(run: Trace) -> Grade:
        if failure := failure_of(run):
            return unscored([], failure)
        correct = any(run is other for other in sound)
        if not correct and (not sound or any(_overlap(run, s) > _DISAGREE for s in sound)):
            return unscored([], "doubtful: the runs neither clearly agree nor clearly differ")
        gold = [min((other["answer"] for other in sound), key=len)]
        return Grade(correct=correct, by="agreement", gold=gold, reason="provisional")

    return [grade(run) for run in runs]


def _has_support(run: Trace) -> bool:
    seen = bool(run_images(run["run"], []))
    return seen or is_supported(run["answer"], run["run"], list(run["steps"]))


def _overlap(first: Trace, second: Trace) -> float:
    """The share of the shorter answer's own words that the other has. Numbers must not differ."""
    asked = content_words(first["run"]["question"])
    claims = [
        (words := content_words(run["answer"])) - asked
        or words
        or {run["answer"].casefold().strip(".")}
        for run in (first, second)
    ]
    numbers = [{word for word in claim if word.isdigit()} for claim in claims]
    if not (first["answer"] and second["answer"]):
        return 0.0
    if not (numbers[0] <= numbers[1] or numbers[1] <= numbers[0]):
        return 0.0
    return len(claims[0] & claims[1]) / min(map(len, claims))
