"""The graded rollouts that learning reads. One that was finished before is read back, not rerun."""

from collections.abc import Sequence
from dataclasses import replace

from expseek.evaluation.cache import fingerprint
from expseek.evaluation.grading import failure_of
from expseek.evaluation.rollouts import Bench, Runner
from expseek.evaluation.tasks import Task
from expseek.knowledge import EntryKind, KnowledgeBase
from expseek.learning.agreement import grade_by_agreement
from expseek.learning.calibration.samples import CALIBRATION_PREFIX
from expseek.traces import Trace

_GRADES = ("grade", "earlier_grades")
_LEARNING_TEMPERATURE = 0.7
_DECISIVE_SETTINGS = {"method", "temperature", "top_logprobs", "max_steps", "docs", "web"}


def sample_rollouts(
    bench: Bench, knowledge: KnowledgeBase, tasks: Sequence[Task], count: int
) -> list[tuple[Task, Trace]]:
    """Unguided, and warmer than `ask`: there is nothing to compare if all rollouts agree."""
    settings = bench.settings
    chosen = settings.temperature is not None or settings.method == "paper"
    temperature = settings.sampling_temperature if chosen else _LEARNING_TEMPERATURE
    agent = replace(bench.agent, knowledge=knowledge)
    runner = bench.runner(agent, trigger="never", temperature=temperature, min_confidence=None)
    return _sample(runner, "rollouts", "learn", tasks, range(count), "")


def sample_trials(
    bench: Bench, knowledge: KnowledgeBase, tasks: Sequence[Task], *, guided: bool
) -> list[tuple[Task, Trace]]:
    """One run of each task as `ask` would now make it, with every answer guided or none."""
    stored = knowledge.snapshot()
    kinds: list[EntryKind] = ["experience", "skill"]
    if guided:
        kinds.append("answer")
    helped_by = [entry.text for kind in kinds for entry in stored.entries(kind)]
    helped_by += [bench.agent.models.guide.name, bench.settings.guidance] * guided
    runner = bench.runner(
        replace(bench.agent, knowledge=knowledge),
        trigger="always" if guided else "never",
        guide_steps="answer",
        min_confidence=None,
    )
    return _sample(runner, "trial runs", CALIBRATION_PREFIX, tasks, [0], fingerprint(helped_by))


def _sample(
    runner: Runner,
    stage: str,
    prefix: str,
    tasks: Sequence[Task],
    numbers: Sequence[int],
    variant: str,
) -> list[tuple[Task, Trace]]:
    traces, model = runner.bench.agent.traces, runner.agent.models.agent
    setup = [model.name, runner.agent.settings.model_dump(include=_DECISIVE_SETTINGS), variant]

    def rollout(job: tuple[Task, int]) -> Trace:
        task, number = job
        images = [(path, path.is_file() and path.stat().st_mtime_ns) for path in task.images]
        identity = [setup, task.question, images, runner.seed(task, number)]
        run_id = f"{prefix}-{fingerprint(identity)[:16]}"
        saved = traces.get(run_id)
        if saved is None or failure_of(saved):
            trace: Trace = {**runner.run(task, number), "run_id": run_id}
            traces.put(trace)
            return trace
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
