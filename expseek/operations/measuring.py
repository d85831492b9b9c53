"""Makes a step of a model's reply, with its entropy."""

from typing import Any

from expseek.guidance.bands import choose_bands
from expseek.models.entropy import signals
from expseek.models.request import Reply
from expseek.operations.coach import Coach
from expseek.records import Bands, Run, Step, new_step
from expseek.state import Progress, Update


def measured_step(index: int, reply: Reply, **fields: Any) -> Step:
    measured = signals(reply["tokens"], reply["entropies"])
    return new_step(
        index,
        text=reply["text"],
        entropy=measured.get("mean"),
        signals=measured,
        top_logprobs=reply["top_logprobs"],
        **fields,
    )


def add_step(state: Progress, coach: Coach, step: Step, reply: Reply) -> Update:
    update: Update = {
        "steps": [step],
        "tokens": {"tokens": reply["tokens"], "token_entropies": reply["entropies"]},
    }
    # A band belongs to one k, which is known once the server has given logprobs.
    if step["entropy"] is not None and all(past["entropy"] is None for past in state["steps"]):
        update["bands"] = bands_for(coach, state["run"], step)
    return update


def bands_for(coach: Coach, run: Run, step: Step) -> Bands:
    knowledge = coach.knowledge.snapshot(run["revision"])
    return choose_bands(
        coach.settings, run["model"], step["top_logprobs"], knowledge, coach.earlier_runs
    )
