"""Provisional grades for a question with no gold answer, from agreement and from evidence."""

from expseek.evaluation.grading import failure_of, unscored
from expseek.guidance.evidence import content_words, is_supported
from expseek.records import run_images
from expseek.traces import Grade, Trace

_AGREE = 0.6
_DISAGREE = 0.3


def grade_by_agreement(runs: list[Trace]) -> list[Grade]:
    """Right: supported, and agreed with by most runs. Wrong: at odds with all the right ones."""
    finished = [run for run in runs if not failure_of(run)]

    def is_sound(run: Trace) -> bool:
        agreeing = sum(_overlap(run, other) >= _AGREE for other in finished)
        return agreeing >= 2 and agreeing > len(runs) / 2 and _has_support(run)

    sound = [run for run in finished if is_sound(run)]

    def grade(run: Trace) -> Grade:
        if failure := failure_of(run):
            return unscored([], failure)
        correct = any(run is other for other in sound)
        if not correct and (not sound or any(_overlap(run, s) > _DISAGREE for s in sound)):
            return unscored([], "doubtful: the runs neither clearly agree nor clearly differ")
        gold = [min((other["answer"] for other in sound), key=len)]
        return Grade(correct=correct, by="agreement", gold=gold, reason="provisional")

    return [grade(run) for run in runs]


def _has_support(run: Trace) -> bool:
    seen = bool(run_images(run["run"], []))
    return seen or is_supported(run["answer"], run["run"], list(run["steps"]))


def _overlap(first: Trace, second: Trace) -> float:
    """The share of the shorter answer's own words that the other has. Numbers must not differ."""
    asked = content_words(first["run"]["question"])
    claims = [
        (words := content_words(run["answer"])) - asked
        or words
        or {run["answer"].casefold().strip(".")}
        for run in (first, second)
    ]
    numbers = [{word for word in claim if word.isdigit()} for claim in claims]
    if not (first["answer"] and second["answer"]):
        return 0.0
    if not (numbers[0] <= numbers[1] or numbers[1] <= numbers[0]):
        return 0.0
    return len(claims[0] & claims[1]) / min(map(len, claims))
