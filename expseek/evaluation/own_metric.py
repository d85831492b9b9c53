"""Grades an answer by the user's metric."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from numbers import Real
from typing import Any

import numpy as np

from expseek.errors import InputError
from expseek.evaluation.grading import unscored
from expseek.evaluation.tasks import Task
from expseek.parallel import wait_for
from expseek.text import clip, storable
from expseek.traces import Grade
from expseek.user_code import described

Metric = Callable[[dict[str, Any], str], Any]

METRIC_FAILED = "the metric failed"
_PASS_MARK = 0.5
_FEEDBACK_CHARS = 2000


def checked_metric(metric: Any) -> Metric:
    try:
        inspect.signature(metric).bind({}, "")
    except (TypeError, ValueError):
        raise InputError("--metric: expected a function such as metric(task, answer)") from None
    checked: Metric = metric
    return checked


def grade_by_metric(metric: Metric, task: Task, answer: str) -> Grade:
    try:
        result = metric(deepcopy(task.row), answer)
        score, words = _read(wait_for(result) if inspect.iscoroutine(result) else result)
    except Exception as error:  # noqa: BLE001  One answer must not end the job.
        return unscored(task.answers, _kept(f"{METRIC_FAILED}: {described(error)}"))
    return Grade(
        correct=score >= _PASS_MARK,
        by="metric",
        gold=list(task.answers),
        reason=_kept(words),
        score=score,
    )


def _read(result: object) -> tuple[float, str]:
    score, words = result, None
    if isinstance(result, tuple | list) and len(result) == 2:
        score, words = result
    elif isinstance(result, Mapping):
        score, words = result.get("score"), result.get("feedback")
    if isinstance(score, Real | np.bool_) and 0 <= float(score) <= 1:
        return float(score), "" if words is None else str(words)
    raise ValueError(
        f"it returned {clip(repr(result), 80)}, and not a bool, a score from 0 to 1, or a score "
        "and words"
    )


def _kept(words: str) -> str:
    return storable(clip(words.strip(), _FEEDBACK_CHARS))
