"""The figures of an evaluation. An unscored run counts as wrong, except in paired differences."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from expseek.evaluation.matching import exact_match, f1
from expseek.evaluation.tasks import Task
from expseek.records import Usage
from expseek.settings import STEP_KINDS, StepKind
from expseek.traces import Trace, answer_grades

_Z_95 = 1.96

_BINS = 5
_COVERAGES = (1.0, 0.8, 0.6, 0.4, 0.2)


@dataclass(frozen=True)
class Outcome:
    """What is kept of a run once its trace is saved."""

    task: Task
    run_id: str
    answer: str
    correct: bool | None
    score: float | None
    """The user's metric's."""
    graded_by: str
    reason: str
    confidence: float | None
    supported: bool | None
    withheld: bool
    chose_right: bool
    """Whether the answer that the confidence is about was right, withheld or not."""
    steps: int
    interventions: int
    usage: Usage
    seconds: float
    shifts: list[tuple[StepKind, float, float]]
    """A guided step's kind and entropy, and the entropy of the step after it."""

    @property
    def is_exact(self) -> bool:
        is_given = self.correct is not None and not self.withheld
        return is_given and exact_match(self.answer, self.task.answers)


def outcome_of(task: Task, trace: Trace) -> Outcome:
    steps, grade = trace["steps"], trace["grade"]
    return Outcome(
        task=task,
        run_id=trace["run_id"],
        answer=trace.get("answer", ""),
        correct=grade["correct"],
        score=grade.get("score"),
        graded_by=grade["by"],
        reason=grade["reason"],
        confidence=trace.get("confidence"),
        supported=trace.get("supported"),
        withheld=bool(trace.get("withheld")),
        chose_right=answer_grades(trace).get(trace.get("answer_step") or 0, False),
        steps=len(steps),
        interventions=sum(step["guidance"] is not None for step in steps),
        usage=trace["usage"],
        seconds=trace.get("seconds", 0.0),
        shifts=[
            (step["kind"], step["entropy"], after["entropy"])
            for step, after in pairwise(steps)
            if step["guidance"] and step["entropy"] is not None and after["entropy"] is not None
        ],
    )


def summarise(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Counts and costs are means for a run."""
    by_task = _by_task((each.task, float(bool(each.correct))) for each in outcomes)
    scored = [each for each in outcomes if each.correct is not None]
    given = [each for each in scored if not each.withheld]
    stated = [(each.confidence, each.chose_right) for each in scored if each.confidence is not None]
    has_scores = any(each.score is not None for each in outcomes)
    return {
        "n": len(by_task),
        "runs": len(outcomes),
        "unscored": len(outcomes) - len(scored),
        "accuracy": fmean(bool(each.correct) for each in outcomes),
        "score": fmean(each.score or 0 for each in outcomes) if has_scores else None,
        "exact_match": fmean(each.is_exact for each in outcomes),
        "f1": sum(f1(o.answer, o.task.answers) for o in given) / len(outcomes),
        "k": len(outcomes) // len(by_task),
        "pass_at_k": fmean(map(any, by_task)),
        "steps": fmean(each.steps for each in outcomes),
        "interventions": fmean(each.interventions for each in outcomes),
        "model_calls": fmean(each.usage["model_calls"] for each in outcomes),
        "tokens": fmean(o.usage["input_tokens"] + o.usage["output_tokens"] for o in outcomes),
        "seconds": fmean(each.seconds for each in outcomes),
        "unsupported": fmean(each.supported is False for each in outcomes),
        "withheld": fmean(each.withheld for each in outcomes),
        "confidence": reliability(stated),
        "entropy_around_guidance": {kind: _shift(outcomes, kind) for kind in STEP_KINDS},
        "failures": [
            {"task": each.task.id, "question": each.task.question, "reason": each.reason}
            for each in outcomes
            if each.correct is None
        ],
    }


def paired_difference(
    outcomes: Sequence[Outcome], baseline: Sequence[Outcome]
) -> dict[str, Any] | None:
    """Over the runs that are scored in both arms. None if there are none."""
    changes = [
        (ours.task, float(ours.correct - theirs.correct))
        for ours, theirs in zip(outcomes, baseline, strict=True)
        if ours.correct is not None and theirs.correct is not None
    ]
    by_task = [fmean(values) for values in _by_task(changes)]
    if not by_task:
        return None
    return {
        "n": len(by_task),
        "accuracy": fmean(by_task),
        "interval": paired_interval(by_task),
        "fixed": sum(change > 0 for _, change in changes),
        "broken": sum(change < 0 for _, change in changes),
    }


def paired_interval(differences: Sequence[float]) -> list[float]:
    """Agresti and Min's 95% interval: half a pair is added to each of the four outcomes.

    Unlike a bootstrap, it does not shrink to a point when few questions change.
    """
    count = len(differences) + 2
    mean = sum(differences) / count
    variance = (sum(value**2 for value in differences) + 1) / count - mean**2
    margin = _Z_95 * math.sqrt(variance / count)
    return [max(-1.0, mean - margin), min(1.0, mean + margin)]


def _by_task(values: Iterable[tuple[Task, float]]) -> list[list[float]]:
    grouped = defaultdict(list)
    for task, value in values:
        grouped[task.id].append(value)
    return list(grouped.values())


def _shift(outcomes: Sequence[Outcome], kind: StepKind) -> dict[str, float] | None:
    pairs = [pair for each in outcomes for guided, *pair in each.shifts if guided == kind]
    if not pairs:
        return None
    before, after = map(fmean, zip(*pairs, strict=True))
    return {"n": len(pairs), "before": before, "after": after}


def share_below(values: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each value, the share of `others` under it. A tie counts as half."""
    ordered = np.sort(others)
    below = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return below / (2 * len(ordered))


def auroc(values: NDArray[np.float64], marked: NDArray[np.bool_]) -> float | None:
    """The chance that a marked item scores higher than another."""
    if marked.all() or not marked.any():
        return None
    return float(share_below(values[marked], values[~marked]).mean())


def reliability(answers: Sequence[tuple[float, bool]]) -> dict[str, Any] | None:
    """From each answer's confidence and whether it was right. None without any."""
    if not answers:
        return None
    stated, right = (np.array(column) for column in zip(*answers, strict=True))
    places = np.minimum(stated * _BINS, _BINS - 1).astype(int)
    bins = [
        {
            "confidence": float(stated[members].mean()),
            "accuracy": float(right[members].mean()),
            "n": int(members.sum()),
        }
        for members in (places == place for place in np.unique(places))
    ]
    gaps = sum(each["n"] * abs(each["confidence"] - each["accuracy"]) for each in bins)
    thresholds = np.unique(np.quantile(stated, 1 - np.array(_COVERAGES), method="lower"))
    return {
        "n": len(answers),
        "auroc": auroc(stated, right),
        "calibration_error": gaps / len(answers),
        "coverage": [
            {
                "threshold": threshold,
                "coverage": float((stated >= threshold).mean()),
                "accuracy": float(right[stated >= threshold].mean()),
            }
            for threshold in thresholds.tolist()
        ],
        "bins": bins,
    }
