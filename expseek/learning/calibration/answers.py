"""The answers of graded runs, each with its features and whether it was right."""

from typing import NamedTuple

from expseek.guidance.confidence import Features, features
from expseek.learning.calibration.samples import Origin
from expseek.records import Step
from expseek.traces import Trace, answer_grades


class Answer(NamedTuple):
    run: int
    """The run's place in the list."""
    step: int
    question: str
    work: str | None
    values: Features
    right: bool
    final: bool
    """False for a first answer as it stood before any second look."""


def answers_of(runs: list[Trace], origin: Origin) -> list[Answer]:
    """A doubted answer is there twice, since a run may end with or without a second look."""
    found = []
    for number, trace in enumerate(runs):
        run, steps = trace["run"], list[Step](trace["steps"])
        grades = answer_grades(trace)
        first = next((step for step in steps if step["answer"]), None)
        if not first or Origin(run["model"], first["top_logprobs"]) != origin:
            continue
        views = [(steps, index, True) for index in grades]
        if first["index"] in grades and ("reading" in first or first is not steps[-1]):
            alone = first.copy()
            alone.pop("reading", None)
            views.append(([*steps[: first["index"]], alone], first["index"], False))
        for seen, index, final in views:
            if values := features(run, seen, index):
                about = run["question"], run.get("work")
                found.append(Answer(number, index, *about, values, grades[index], final))
    return found
