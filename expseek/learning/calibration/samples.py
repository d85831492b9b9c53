"""Picks the steps and the answers that a fit may use, and labels each one right or wrong."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from expseek.errors import InputError
from expseek.guidance.confidence import Features, features
from expseek.models.entropy import FULL_VOCABULARY, SIGNALS
from expseek.records import Step, follows_guidance
from expseek.settings import Settings
from expseek.traces import Trace, answer_grades

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

CALIBRATION_PREFIX = "calibration"


class Origin(NamedTuple):
    """Entropies of different origins are on different scales."""

    model: str
    top_logprobs: int

    def __str__(self) -> str:
        if self.top_logprobs == FULL_VOCABULARY:
            return f"{self.model} (full vocabulary)"
        return f"{self.model} (top {self.top_logprobs} logprobs)"


@dataclass(frozen=True)
class Sample:
    """Steps of one kind and origin, as columns."""

    signals: dict[str, Floats]
    wrong: Mask
    questions: NDArray[np.intp]
    """Each step's question, numbered from 0 without gaps."""

    @property
    def question_count(self) -> int:
        return int(self.questions.max(initial=-1)) + 1

    def where(self, chosen: Mask) -> Self:
        return type(self)(
            {name: values[chosen] for name, values in self.signals.items()},
            self.wrong[chosen],
            np.unique(self.questions[chosen], return_inverse=True)[1],
        )


class _Labelled(NamedTuple):
    origin: Origin
    question: str
    step: Step
    wrong: bool


def is_calibration_run(run: Trace) -> bool:
    """Made at the end of `learn`, only to calibrate on."""
    return run["run_id"].startswith(CALIBRATION_PREFIX)


def origins(runs: list[Trace]) -> list[Origin]:
    return sorted({labelled.origin for labelled in _labelled(runs)})


def choose_origin(runs: list[Trace], settings: Settings) -> Origin:
    configured = Origin(settings.model, settings.top_logprobs)
    found = origins(runs)
    found = [origin for origin in found if origin.model == settings.model] or found
    if len({origin.model for origin in found}) == 1:
        found = [
            origin for origin in found if origin.top_logprobs == settings.top_logprobs
        ] or found
    if len(found) > 1:
        raise InputError(
            f"these runs cannot share a band: {', '.join(map(str, found))}. "
            "Pick with --model and --top-logprobs, or give the runs of one"
        )
    return found[0] if found else configured


def sample_of(runs: list[Trace], origin: Origin, kind: str) -> Sample:
    if kind == "process" and any("wrong_steps" in run for run in runs):
        runs = [run for run in runs if not is_calibration_run(run)]  # These never get verdicts.
    rows = [row for row in _labelled(runs) if (row.origin, row.step["kind"]) == (origin, kind)]
    # In one order, so that the result does not depend on the order of the files.
    rows.sort(key=lambda row: (row.question, row.step["entropy"], row.wrong))
    return Sample(
        {name: np.array([row.step["signals"][name] for row in rows]).round(9) for name in SIGNALS},
        np.array([row.wrong for row in rows], dtype=bool),
        np.unique([row.question for row in rows], return_inverse=True)[1],
    )


def _labelled(runs: list[Trace]) -> Iterator[_Labelled]:
    for run in runs:
        if "grade" not in run or run["grade"]["correct"] is None:
            continue
        steps, failed = list[Step](run["steps"]), not run["grade"]["correct"]
        grades = answer_grades(run)
        if run.get("withheld"):
            failed = not grades.get(run.get("answer_step") or 0)
        verdicts = run.get("wrong_steps") if failed else None
        for step in steps:
            if step["entropy"] is None or follows_guidance(steps, step["index"]):
                continue
            wrong = failed if verdicts is None else step["index"] in verdicts
            if verdicts is None and step["answer"]:
                if step["index"] not in grades:
                    continue  # The run's grade is that of another answer.
                wrong = not grades[step["index"]]
            origin = Origin(run["run"]["model"], step["top_logprobs"])
            yield _Labelled(origin, run["run"]["question"], step, wrong)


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
