"""The graded rollouts that learning reads. One that was finished before is read back, not rerun."""

from collections.abc import Sequence
from dataclasses import replace

from expseek.evaluation.cache import fingerprint
from expseek.evaluation.grading import failure_of
from expseek.evaluation.rollouts import Bench, Runner
from expseek.evaluation.tasks import Task
from expseek.knowledge import KnowledgeBase
from expseek.learning.agreement import grade_by_agreement
from expseek.traces import Trace

_CALIBRATION = "calibration"
_LEARNING_TEMPERATURE = 0.7
_DECISIVE_SETTINGS = {"method", "temperature", "top_logprobs", "max_steps", "docs", "web"}


def sample_rollouts(
    bench: Bench, knowledge: KnowledgeBase, tasks: Sequence[Task], count: int
) -> list[tuple[Task, Trace]]:
    """Unguided, and warmer than `ask`: there is nothing to compare if all rollouts agree."""
    settings = bench.settings
    chosen = settings.temperature is not None or settings.method == "paper"
    temperature = settings.sampling_temperature if chosen else _LEARNING_TEMPERATURE
    runner = _unguided(bench, knowledge, temperature)
    return _sample(runner, "rollouts", "learn", tasks, range(count), "")


def sample_briefed(
    bench: Bench, knowledge: KnowledgeBase, tasks: Sequence[Task]
) -> list[tuple[Task, Trace]]:
    """One run of each task as `ask` would now make it, short of guidance."""
    stored = knowledge.snapshot()
    briefed_from = fingerprint(
        [e.text for e in stored.entries("experience") + stored.entries("skill")]
    )
    runner = _unguided(bench, knowledge, bench.settings.sampling_temperature)
    return _sample(runner, "calibration runs", _CALIBRATION, tasks, [-1], briefed_from)


def is_calibration_run(run: Trace) -> bool:
    return run["run_id"].startswith(_CALIBRATION)


def _unguided(bench: Bench, knowledge: KnowledgeBase, temperature: float) -> Runner:
    agent = replace(bench.agent, knowledge=knowledge)
    return bench.runner(agent, trigger="never", temperature=temperature)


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
        settled = saved["grade"]["by"] == "feedback" or not task.answers
        unchanged = saved["grade"]["by"] == "judge" and saved["grade"]["gold"] == list(task.answers)
        return saved if settled or unchanged else regrade(saved, runner.graded(saved, task))

    def regrade(saved: Trace, graded: Trace) -> Trace:
        if graded["grade"] != saved["grade"]:
            traces.note(saved["run_id"], {"grade": graded["grade"]})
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
                if run["grade"]["by"] != "feedback":
                    runs[start + offset] = regrade(run, {**run, "grade": grade})
    return [(task, run) for (task, _), run in zip(jobs, runs, strict=True)]
