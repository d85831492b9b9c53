"""Checks the arguments that both jobs take."""

from expseek.errors import InputError

_MOST_ROLLOUTS = 100


def check_counts(rollouts: int, limit: int | None) -> None:
    if not (isinstance(rollouts, int) and 1 <= rollouts <= _MOST_ROLLOUTS):
        raise InputError(f"--rollouts: expected a whole number from 1 to {_MOST_ROLLOUTS}")
    if not (limit is None or (isinstance(limit, int) and limit >= 1)):
        raise InputError("--limit: expected a whole number from 1")
