"""Groups tasks by the value of one of their columns."""

import json
from collections import defaultdict
from collections.abc import Sequence

from expseek.errors import InputError
from expseek.evaluation.metrics import Outcome
from expseek.evaluation.task_cells import plain_name
from expseek.evaluation.tasks import Task
from expseek.text import storable

_BLANK = "(blank)"


def check_columns(tasks: Sequence[Task], columns: Sequence[str]) -> None:
    known = list(dict.fromkeys(name for task in tasks for name in task.row))
    for column in columns:
        if plain_name(column) not in map(plain_name, known):
            raise InputError(f"--by: there is no column {column!r}; choose from {', '.join(known)}")


def grouped(outcomes: Sequence[Outcome], column: str) -> dict[str, list[Outcome]]:
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[_label(outcome.task, column)].append(outcome)
    return dict(sorted(groups.items()))


def _label(task: Task, column: str) -> str:
    alike = (value for name, value in task.row.items() if plain_name(name) == plain_name(column))
    value = task.row.get(column, next(alike, None))
    if isinstance(value, bool | list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return _BLANK if value is None else storable(str(value)).strip() or _BLANK
