"""What a run ends with: its latest answer, the quotes behind it and a confidence."""

import hashlib
from collections.abc import Sequence
from typing import Any

import orjson

from expseek.errors import InputError
from expseek.guidance.confidence import features, fitted_for, holds_for, probability
from expseek.guidance.evidence import cite, is_unsupported, is_yes_or_no
from expseek.guidance.following import follows_correction
from expseek.knowledge import Snapshot
from expseek.records import Conclusion, Run, Step, StopReason, best_answer, no_conclusion
from expseek.settings import Settings

DONT_KNOW = "I don't know."


def work_of(settings: Settings, own_tools: Sequence[dict[str, Any]] | None) -> str:
    """A digest of where the agent looks."""
    built_in = [str(settings.docs and settings.docs.resolve()), str(settings.uses_web)]
    sources = built_in if own_tools is None else sorted(tool["name"] for tool in own_tools)
    return hashlib.sha256(orjson.dumps(sources)).hexdigest()[:16]


def check_can_abstain(settings: Settings, run: Run, knowledge: Snapshot) -> None:
    """The server may give fewer logprobs than are asked for."""
    if settings.min_confidence and not any(
        (fit.kind, fit.model) == ("confidence", run["model"])
        and fit.top_logprobs <= settings.top_logprobs
        and holds_for(fit, run)
        for fit in knowledge.calibrations()
    ):
        raise InputError(
            f"--min-confidence needs a calibrated confidence, and {run['model']} has none for "
            f"these documents or tools with {settings.top_logprobs} logprobs: "
            "run `expseek learn` or `expseek calibrate` first"
        )


def conclude(
    run: Run, steps: list[Step], stopped: StopReason, settings: Settings, knowledge: Snapshot
) -> Conclusion:
    conclusion = no_conclusion()
    conclusion["stop_reason"] = stopped
    answer = best_answer(steps)
    if answered := [step["index"] for step in steps if step["answer"]]:
        conclusion["answer_step"] = answered[-1]
        fit = fitted_for(run, steps, knowledge)
        if fit and (values := features(run, steps, answered[-1])):
            conclusion["confidence"] = round(probability(fit.weights, values), 4)
    is_users = follows_correction(answer, run)
    is_unsure = (conclusion["confidence"] or 0) < (settings.min_confidence or 0)
    if answer and is_unsure and not is_users:
        return conclusion | {
            "answer": DONT_KNOW,
            "withheld": answer,
            "stop_reason": "low_confidence",
        }
    conclusion["answer"], conclusion["citations"] = answer, cite(answer, run, steps)
    if is_users:
        conclusion["supported"] = True
    elif conclusion["citations"]:  # Words can show what a yes or no is about, but not which it is.
        conclusion["supported"] = None if is_yes_or_no(answer, run["question"]) else True
    elif answer and is_unsupported(answer, run, steps):
        conclusion["supported"] = False
    return conclusion
