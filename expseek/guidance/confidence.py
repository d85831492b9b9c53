"""What can be told about an answer without knowing the truth, and the odds that it gives."""

import math

from expseek.guidance import evidence
from expseek.guidance.following import follows_correction
from expseek.knowledge import Calibration, Snapshot
from expseek.records import Run, Step
from expseek.text import count_words, terms

Features = dict[str, float]

INTERCEPT = "intercept"
ENTROPY = ("entropy", "guided")
EVIDENCE = ("unsupported", "echo", "verbatim", "relevance", "wordy")
FEATURES = (*ENTROPY, *EVIDENCE, "repeated")

_SHORT_ANSWER_WORDS = 6


def features(run: Run, steps: list[Step], index: int) -> Features | None:
    """Of the answer at `index`, in the light of all `steps`.

    None if the entropy is unknown, or if the user gave the answer, so that it says nothing.
    """
    answers = [step for step in steps if step["answer"]]
    entropy, answer = answers[0]["entropy"], steps[index]["answer"] or ""
    if entropy is None or follows_correction(answer, run):
        return None
    said = evidence.content_words(answer)
    return {
        "entropy": entropy,  # The first answer's: guidance lowers it, whether it helps or not.
        "guided": index != answers[0]["index"],
        "unsupported": evidence.is_unsupported(answer, run, steps),
        "echo": evidence.echoes(answer, run["question"]),
        **_placement(answer, run["question"], steps),
        "wordy": math.log(max(1, count_words(answer) / _SHORT_ANSWER_WORDS)),
        "repeated": sum(evidence.content_words(s["answer"] or "") == said for s in answers) > 1,
    }


def _placement(answer: str, question: str, steps: list[Step]) -> Features:
    """Whether a sentence about the question has the answer, and how much of the question too."""
    asked, claim = evidence.content_words(question), evidence.claim_of(answer, question)
    phrase = f" {' '.join(terms(answer))} "
    verbatim, relevance = False, 0.0
    for each in evidence.bearing_on(question, steps):
        words = evidence.content_words(each["quote"])
        verbatim |= phrase in f" {' '.join(terms(each['quote']))} "
        if claim <= words:
            relevance = max(relevance, len(asked & words) / max(1, len(asked)))
    return {"verbatim": verbatim, "relevance": relevance}


def probability(weights: dict[str, float], values: Features) -> float:
    score = weights[INTERCEPT] + sum(weights.get(name, 0) * values[name] for name in FEATURES)
    return (1 + math.tanh(score / 2)) / 2


def fitted_for(run: Run, steps: list[Step], knowledge: Snapshot) -> Calibration | None:
    """Like a band, a confidence belongs to one model and one k, and also to one kind of work."""
    first = next((step for step in steps if step["answer"]), None)
    fit = first and knowledge.calibration(run["model"], first["top_logprobs"], "confidence")
    return fit if fit and holds_for(fit, run) else None


def holds_for(fit: Calibration, run: Run) -> bool:
    fitted_on = fit.report.get("work")
    is_alike = isinstance(fitted_on, list) and run.get("work") in fitted_on
    return is_alike and fit.usable and INTERCEPT in fit.weights
