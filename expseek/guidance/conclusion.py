"""What a run ends with: one of its answers, the quotes behind it and a confidence."""

from expseek.errors import InputError
from expseek.guidance.evidence import cite, is_supported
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
    if settings.min_confidence and not any(
        each.kind == "confidence" and each.model == model and each.usable
        for each in knowledge.calibrations()
    ):
        raise InputError(
            f"--min-confidence needs a calibrated confidence, and {model} has none: "
            "run `expseek learn` or `expseek calibrate` first"
        )


def conclude(
    run: Run, steps: list[Step], stopped: StopReason, settings: Settings, knowledge: Snapshot
) -> Conclusion:
    conclusion = no_conclusion()
    answer = conclusion["answer"] = best_answer(steps)
    conclusion["stop_reason"] = stopped
    conclusion["answer_step"] = max((s["index"] for s in steps if s["answer"]), default=None)
    conclusion["citations"] = cite(answer, run, steps)
    if answer and not run_images(run, steps):
        conclusion["supported"] = is_supported(answer, run, steps)
    return conclusion
