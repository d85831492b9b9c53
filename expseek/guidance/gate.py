"""Decides whether the latest step gets guidance. The same steps and seed decide the same."""

import random
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from expseek.guidance.following import follows_correction
from expseek.guidance.trouble import sign_of_trouble
from expseek.knowledge import Snapshot
from expseek.models.entropy import SIGNALS
from expseek.records import Band, Bands, Gate, Run, Step, Trigger, follows_guidance
from expseek.settings import STEP_KINDS, Settings, StepKind
from expseek.text import terms
from expseek.traces import TraceStore

_LEAST_STEPS = 10
_RECENT_STEPS = 500
_PROVISIONAL_QUANTILES = (0.6, 0.9)  # Fires on about a quarter of steps like the earlier ones.


@dataclass(frozen=True)
class Rules:
    trigger: str = "entropy"
    guide_steps: str = "both"
    lets_answers_stand: bool = True
    """An answer that was guided, and given again, is not guided again."""
    heeds_trouble_in_a_band: bool = True


class Verdict(NamedTuple):
    is_mistake: bool | None
    """None if the judge was asked, and did not say."""


def firing_probability(value: float, lower: float, upper: float) -> float:
    if value <= lower:
        return 0.0
    return 1.0 if value >= upper else (value - lower) / (upper - lower)


def step_random(run: Run, index: int, purpose: str) -> random.Random:
    """The question is part of the seed, or one seed would draw alike for every question."""
    return random.Random(f"{purpose} {run['seed']} {index} {run['question']}")


def decide(
    run: Run,
    steps: list[Step],
    bands: Bands,
    rules: Rules,
    *,
    last: bool = False,
    verdict: Verdict | None = None,
) -> Gate | None:
    """None if it needs the judge's verdict first. `last` says that no step can follow."""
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

    if rules.trigger == "never":
        return gate("never", 0.0, "never: guidance is off")
    if rules.guide_steps not in ("both", step["kind"]):
        return gate("off", 0.0, f"off: only {rules.guide_steps} steps are guided")
    if follows_guidance(steps, step["index"]):
        return gate("cooldown", 0.0, "cooldown: the step before was guided")
    if rules.lets_answers_stand and _stood_by(steps):
        return gate("confirmed", 0.0, "confirmed: this answer was already guided, and it stood")
    if follows_correction(step["answer"] or "", run):
        return gate("confirmed", 0.0, "confirmed: this answer follows the user's correction")
    if last:
        return gate("budget", 0.0, "budget: no step is left to act on guidance")
    if rules.trigger == "always":
        return gate("always", 1.0, "always: every step is guided")

    band = bands.get(step["kind"])
    if rules.trigger == "judge":
        if verdict is None:
            return None
        if (wrong := verdict.is_mistake) is not None:
            return gate("judge", float(wrong), f"judge: {'a' if wrong else 'no'} likely mistake")
        missing = "the judge gave no verdict"
    elif step["entropy"] is None:
        missing = "entropy unknown"
    elif band is None:
        missing = "no band"
    else:
        value = step["signals"][band["signal"]]
        probability = firing_probability(value, band["lower"], band["upper"])
        alone = band["origin"] == "band" or not rules.heeds_trouble_in_a_band
        if not alone and probability < 1 and (sign := sign_of_trouble(run, steps)):
            return gate("trouble", 1.0, f"trouble: {sign}")
        return gate(band["origin"], probability, _against(band, value))
    sign = sign_of_trouble(run, steps)
    reason = f"fallback to signs of trouble ({missing}): {sign or 'none'}"
    return gate("trouble", float(bool(sign)), reason)


def choose_bands(
    settings: Settings, model: str, top_logprobs: int, knowledge: Snapshot, traces: TraceStore
) -> Bands:
    """The user's, else calibrated ones, else provisional ones."""

    def choose(kind: StepKind) -> Band | None:
        if kind in settings.band:
            lower, upper = settings.band[kind]
            return Band(lower=lower, upper=upper, signal="mean", origin="band")
        stored = knowledge.calibration(model, top_logprobs, kind, settings.method)
        stored = stored or knowledge.calibration(model, top_logprobs, kind, "paper")
        if stored is None or stored.signal not in SIGNALS:
            return _provisional(traces.recent_entropies(model, top_logprobs, kind, _RECENT_STEPS))
        if not stored.usable or stored.lower is None or stored.upper is None:
            return None
        return Band(
            lower=stored.lower, upper=stored.upper, signal=stored.signal, origin="calibrated"
        )

    return {kind: band for kind in STEP_KINDS if (band := choose(kind))}


def _provisional(entropies: list[float]) -> Band | None:
    if len(entropies) < _LEAST_STEPS:
        return None
    lower, upper = np.quantile(entropies, _PROVISIONAL_QUANTILES).tolist()
    return Band(lower=lower, upper=upper, signal="mean", origin="provisional")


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
