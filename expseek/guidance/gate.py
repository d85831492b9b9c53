"""Decides whether the latest step gets guidance. The same steps and seed decide the same."""

import random
from collections.abc import Callable

from expseek.guidance.trouble import sign_of_trouble
from expseek.records import Band, Bands, Gate, Run, Step, Trigger, follows_guidance
from expseek.settings import Settings
from expseek.text import terms


def firing_probability(value: float, lower: float, upper: float) -> float:
    if value <= lower:
        return 0.0
    return 1.0 if value >= upper else (value - lower) / (upper - lower)


def step_random(run: Run, index: int, purpose: str) -> random.Random:
    """The question is part of the seed, or one seed would draw alike for every question."""
    return random.Random(f"{purpose} {run['seed']} {index} {run['question']}")


def assess(
    run: Run,
    steps: list[Step],
    bands: Bands,
    settings: Settings,
    *,
    judge: Callable[[], bool | None],
    last: bool = False,
) -> Gate:
    """`last` says that no step can follow. `judge` returns None when it has no verdict."""
    step = steps[-1]
    draw = step_random(run, step["index"], "gate").random()

    def gate(trigger: Trigger, probability: float, reason: str) -> Gate:
        return Gate(
            trigger=trigger,
            probability=probability,
            draw=draw,
            fired=draw < probability,
            reason=reason,
        )

    if settings.trigger == "never":
        return gate("never", 0.0, "never: guidance is off")
    if settings.guide_steps not in ("both", step["kind"]):
        return gate("off", 0.0, f"off: only {settings.guide_steps} steps are guided")
    if follows_guidance(steps, step["index"]):
        return gate("cooldown", 0.0, "cooldown: the step before was guided")
    if not _is_exact(settings) and _stood_by(steps):
        return gate("confirmed", 0.0, "confirmed: this answer was already guided, and it stood")
    if last:
        return gate("budget", 0.0, "budget: no step is left to act on guidance")
    if settings.trigger == "always":
        return gate("always", 1.0, "always: every step is guided")

    band = bands.get(step["kind"])
    if settings.trigger == "judge":
        if (verdict := judge()) is not None:
            return gate(
                "judge", float(verdict), f"judge: {'a' if verdict else 'no'} likely mistake"
            )
        missing = "the judge gave no verdict"
    elif step["entropy"] is None:
        missing = "entropy unknown"
    elif band is None:
        missing = "no band"
    else:
        value = step["signals"][band["signal"]]
        probability = firing_probability(value, band["lower"], band["upper"])
        alone = band["origin"] == "band" or settings.method == "paper"
        if not alone and probability < 1 and (sign := sign_of_trouble(run, steps)):
            return gate("trouble", 1.0, f"trouble: {sign}")
        return gate(band["origin"], probability, _against(band, value))
    sign = sign_of_trouble(run, steps)
    reason = f"fallback to signs of trouble ({missing}): {sign or 'none'}"
    return gate("trouble", float(bool(sign)), reason)


def _is_exact(settings: Settings) -> bool:
    """Whether the user has said exactly when answers are guided."""
    return settings.method == "paper" or settings.trigger == "always" or "answer" in settings.band


def _stood_by(steps: list[Step]) -> bool:
    doubted = [terms(step["answer"]) for step in steps if step["answer"] and step["guidance"]]
    return terms(steps[-1]["answer"] or "") in doubted if steps[-1]["answer"] else False


def _against(band: Band, value: float) -> str:
    lower, upper = band["lower"], band["upper"]
    place = "below" if value <= lower else "above" if value >= upper else "inside"
    name = "given" if band["origin"] == "band" else band["origin"]
    return (
        f"entropy: {band['signal']} {value:.3f} is {place} the {name} band {lower:.3f}:{upper:.3f}"
    )
