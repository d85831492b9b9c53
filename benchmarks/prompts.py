"""What guidance costs in calls and characters, and whether servers can cache the prompts."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import mean
from typing import Any

from langchain_core.tools import tool

from benchmarks.figures import Figure
from benchmarks.recorded import NO_DATA, bank_file, recorded_runs, recording_settings
from benchmarks.rig import Rig, require, search
from expseek import create_graph
from expseek.knowledge import import_file
from expseek.run import advise, assemble
from tests.support.runs import INPUT
from tests.support.scripted import prompt_of

AUTHORS = "the authors' code"
MOST_CHARACTERS, AUTHORS_CHARACTERS = 10_700, 21_500


def intervention(rig: Rig) -> Iterator[Figure]:
    """After every step of every recorded run, with a guide that is a model of its own."""
    if not (runs := recorded_runs(rig)):
        yield Figure("One intervention", skipped=NO_DATA)
        return
    agent = assemble(recording_settings(rig))
    revision = import_file(agent.knowledge, bank_file(rig)).revision
    costs = []
    for run in runs:
        for count in range(1, len(run["steps"]) + 1):
            state = {"run": {**run["run"], "revision": revision}, "steps": run["steps"][:count]}
            guidance = advise(state, agent).step["guidance"]
            require((guidance or {}).get("lessons"), "the guide did not use the bank")
            costs.append([len(prompt_of(body)) for body in rig.kept()])
    sizes = list(map(sum, costs))
    calls = max(map(len, costs))
    yield Figure(f"Calls, most of {len(costs)} interventions", calls, "", 2, AUTHORS, at_most=0.5)
    yield Figure("Prompt characters, mean", mean(sizes), "", AUTHORS_CHARACTERS, AUTHORS)
    yield _within_limit("Prompt characters, most", max(sizes))


def prefix(rig: Rig) -> Iterator[Figure]:
    """One model as agent and guide, guided whenever it may be, until history must be trimmed."""
    steps = rig.size(60, 3)
    settings = rig.settings(steps=steps, tokens=100, keep=1)
    settings = settings.changed(guide_model=None, band={}, trigger="always", max_steps=steps + 1)
    result = create_graph(settings=settings, tools=[tool(search)]).invoke(INPUT)
    own, guided = [], []
    for body in rig.kept():
        if body.get("logprobs"):
            own.append(_as_read(body))
        else:
            guided.append((own[-1], _as_read(body)))
    require(guided, "no step was guided")
    taken = zip(pairwise(own), pairwise(result["steps"]), strict=True)
    untrimmed = [prompts for prompts, (a, b) in taken if a["trimmed"] == b["trimmed"]]
    yield _extending("Agent prompts that extend the one before", untrimmed, "all untrimmed")
    yield Figure("Times that history was trimmed", len(own) - 1 - len(untrimmed))
    yield _extending("Guide prompts that extend the agent's", guided, "all")
    new = max(len(after.removeprefix(before)) for before, after in guided)
    yield _within_limit("New characters in a guide prompt, most", new)


def _as_read(body: dict[str, Any]) -> str:
    return "".join(f"<{each['role']}>{each['content']}</>" for each in body["messages"])


def _extending(measure: str, pairs: list[tuple[str, str]], among: str) -> Figure:
    extending = sum(after.startswith(before) for before, after in pairs)
    return Figure(measure, extending, "", len(pairs), among, at_least=1)


def _within_limit(measure: str, characters: int) -> Figure:
    return Figure(measure, characters, "", MOST_CHARACTERS, "the limit", at_most=1)
