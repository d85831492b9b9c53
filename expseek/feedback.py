"""The user's verdict on a saved run: a grade to learn from, and a correction for later runs."""

from typing import NamedTuple

from expseek.errors import ExpseekError, InputError
from expseek.evaluation.matching import exact_match, value_of
from expseek.guidance import corrections
from expseek.knowledge import KnowledgeBase
from expseek.settings import Settings
from expseek.text import one_line, storable
from expseek.traces import Grade, Trace
from expseek.traces.home import SavedRuns


class Feedback(NamedTuple):
    run_id: str
    grade: Grade
    correction: str | None
    """The id of the correction that was stored."""
    withdrawn: list[str]


def give_feedback(
    run_id: str,
    *,
    good: bool,
    answer: str | None = None,
    why: str | None = None,
    settings: Settings | None = None,
) -> Grade:
    """Grades a finished run, in place of any earlier grade. `answer` is the right answer.

    For a bad run it is also a correction, with `why` as its reason, in force from the next run.
    Marking that run good withdraws it.
    """
    return take_feedback(run_id, good, answer, why, settings or Settings()).grade


def take_feedback(
    run_id: str, good: bool, answer: str | None, why: str | None, settings: Settings
) -> Feedback:
    if why is not None and (good or answer is None):
        raise InputError("a reason goes with a correction: mark the run bad, and give the answer")
    traces, run_id = SavedRuns(settings.home).find(run_id)
    trace = traces.get(run_id)
    if trace is None or not trace.get("stop_reason"):
        raise InputError(f"the run {run_id} has not finished, so it has no answer to grade")
    own = trace.get("withheld") or trace.get("answer", "")
    grade = Grade(
        correct=good,
        by="feedback",
        gold=_gold(own, answer, good=good),
        reason=f"the user marked it {'good' if good else 'bad'}",
    )
    correction = None
    if answer is not None and not good:
        correction = corrections.written(run_id, trace["run"], own, grade["gold"][0], why or "")
    others = _other_grades(trace, own, grade)
    traces.note(run_id, {"grade": grade, "earlier_grades": others, "wrong_steps": None})
    knowledge = KnowledgeBase(settings)
    try:
        stored = corrections.store(knowledge, correction) if correction else None
        withdrawn = corrections.withdraw(knowledge, run_id) if good else []
    except ExpseekError as error:
        raise type(error)(f"the grade is saved, but as for the correction: {error}") from error
    return Feedback(run_id, grade, stored, withdrawn)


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


def _other_grades(trace: Trace, own: str, grade: Grade) -> dict[str, bool]:
    """What the verdict shows, without a judge, about the answers that the run did not end with."""
    gold, good = grade["gold"], bool(grade["correct"])
    right_values = {value_of(each) for each in gold}

    def verdict(answer: str) -> bool | None:
        if exact_match(answer, [own]):
            return good
        if exact_match(answer, gold):
            return True
        is_comparable = gold and None not in {value_of(answer), *right_values}
        return False if is_comparable else None

    others = {str(s["index"]): s["answer"] for s in trace["steps"] if s["answer"] != own}
    verdicts = {index: verdict(answer) for index, answer in others.items() if answer}
    return {index: right for index, right in verdicts.items() if right is not None}
