"""The user's verdict on a saved run, for learning without gold answers."""

from expseek.errors import InputError
from expseek.settings import Settings
from expseek.text import one_line, storable
from expseek.traces import Grade, TraceStore


def give_feedback(
    run_id: str, *, good: bool, answer: str | None = None, settings: Settings | None = None
) -> Grade:
    """Grades a finished run, in place of any earlier grade. `answer` is the right answer."""
    traces = TraceStore((settings or Settings()).home / "traces")
    run_id = traces.resolve(run_id)
    trace = traces.get(run_id)
    if trace is None or not trace.get("stop_reason"):
        raise InputError(f"the run {run_id} has not finished, so it has no answer to grade")
    grade = Grade(
        correct=good,
        by="feedback",
        gold=_gold(trace.get("withheld") or trace.get("answer", ""), answer, good=good),
        reason=f"the user marked it {'good' if good else 'bad'}",
    )
    traces.note(run_id, {"grade": grade, "wrong_steps": None})
    return grade


def _gold(own: str, given: str | None, *, good: bool) -> list[str]:
    if good and not own:
        raise InputError("the run reached no answer, so it cannot be good: mark it bad")
    if given is None:
        return [own] if good else []
    given = storable(given).strip()
    if not given:
        raise InputError("the answer is empty: give the right one, or leave it out")
    if not good and one_line(given) == one_line(own):
        raise InputError("that is the run's own answer: give the right one, or mark the run good")
    return [given]
