"""What a run ends with: one of its answers, the quotes behind it and a confidence."""

from expseek.errors import InputError
from expseek.guidance.confidence import features, fitted_for, probability
from expseek.guidance.evidence import cite, echoes, is_supported, is_yes_or_no
from expseek.knowledge import Snapshot
from expseek.records import Conclusion, Run, Step, StopReason, best_answer, run_images
from expseek.settings import Settings

DONT_KNOW = "I don't know."


def no_conclusion() -> Conclusion:
    return Conclusion(
        answer="",
        answer_step=None,
        withheld=None,
        stop_reason=None,
        supported=None,
        citations=[],
        confidence=None,
    )


def check_can_abstain(settings: Settings, model: str, knowledge: Snapshot) -> None:
    if not settings.min_confidence or knowledge.calibration(
        model, settings.top_logprobs, "confidence"
    ):
        return
    # The server may give fewer logprobs than are asked for.
    fits = [c for c in knowledge.calibrations() if (c.kind, c.model) == ("confidence", model)]
    if not any(0 < fit.top_logprobs <= settings.top_logprobs for fit in fits):
        raise InputError(
            f"--min-confidence needs a calibrated confidence, and {model} has none "
            f"with {settings.top_logprobs} logprobs: "
            "run `expseek learn` or `expseek calibrate` first"
        )


def conclude(
    run: Run, steps: list[Step], stopped: StopReason, settings: Settings, knowledge: Snapshot
) -> Conclusion:
    conclusion = no_conclusion()
    conclusion["stop_reason"] = stopped
    answer = best_answer(steps)
    if any(step["answer"] for step in steps):
        fit = fitted_for(run, steps, knowledge)
        weights = fit.weights if fit else {}
        index = choose_answer(run, steps, weights, always_last=settings.method == "paper")
        answer, conclusion["answer_step"] = steps[index]["answer"] or "", index
        if weights and (values := features(run, steps, index)):
            conclusion["confidence"] = round(probability(weights, values), 4)
    if answer and (conclusion["confidence"] or 0) < (settings.min_confidence or 0):
        return conclusion | {
            "answer": DONT_KNOW,
            "withheld": answer,
            "stop_reason": "low_confidence",
        }
    conclusion["answer"], conclusion["citations"] = answer, cite(answer, run, steps)
    if conclusion["citations"]:  # Words can show what a yes or no is about, but not which it is.
        conclusion["supported"] = None if is_yes_or_no(answer, run["question"]) else True
    elif answer and not run_images(run, steps) and not is_supported(answer, run, steps):
        conclusion["supported"] = False
    return conclusion


def choose_answer(
    run: Run, steps: list[Step], weights: dict[str, float], *, always_last: bool = False
) -> int:
    """By confidence if that was fitted on guided runs, else by evidence. The later wins a tie.

    An answer that a person sent back is out of the running, unless none came after it.
    """
    answered = [step["index"] for step in steps if step["answer"]]
    steered = max(
        (s["index"] for s in steps if s["guidance"] and "by" in s["guidance"]), default=-1
    )
    candidates = [index for index in answered if index > steered]
    latest = steps[answered[-1]]["answer"] or ""
    uncheckable = run_images(run, steps) or is_yes_or_no(latest, run["question"])
    if always_last or len(candidates) < 2 or uncheckable:
        return answered[-1]

    def merit(index: int) -> float:
        if weights.get("guided") and (values := features(run, steps, index)):
            return probability(weights, values)
        answer = steps[index]["answer"] or ""
        return is_supported(answer, run, steps) and not echoes(answer, run["question"])

    return max(reversed(candidates), key=merit)
