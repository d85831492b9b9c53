"""expseek doctor. Each check really uses the part that it checks."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

import click

from expseek.cli.options import with_settings
from expseek.cli.output import print_json, printable
from expseek.errors import ExpseekError
from expseek.settings import STEP_KINDS, Settings

if TYPE_CHECKING:
    from expseek.models.model import Model
    from expseek.models.request import Reply
    from expseek.run import Agent

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


class Check(NamedTuple):
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str


@click.command()
@with_settings()
def doctor(settings: Settings, as_json: bool) -> int:
    """Check the models, logprobs, tools and store, and say how to fix what fails."""

    checks = []
    for check in _run_checks(settings):
        checks.append(check)
        if not as_json:
            status = click.style(f"{check.status:<8}", _COLOURS[check.status])
            click.echo(f"{status}{check.name}: {printable(check.detail)}")
    healthy = all(check.status != "failed" for check in checks)
    if as_json:
        print_json({"ok": healthy, "checks": [check._asdict() for check in checks]})
    return 0 if healthy else 1


def _run_checks(settings: Settings) -> Iterator[Check]:
    from expseek.run import assemble
    from expseek.tools import check_tools

    agent = assemble(settings)
    yield _attempt("store", agent.knowledge.check)
    yield _attempt("traces", partial(_traces, agent))
    try:
        reply = _greet(agent.models.agent, settings.top_logprobs)
        yield Check("model", "ok", _describe(agent.models.agent))
        yield from _entropy(agent, reply)
    except ExpseekError as error:
        yield Check("model", "failed", str(error))
    for name, model in (("guide", agent.models.guide), ("judge", agent.models.judge)):
        if model is not agent.models.agent:
            yield _attempt(f"{name} model", partial(_helper, model))
    yield from map(Check._make, check_tools(settings))


def _attempt(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, "ok", check())
    except ExpseekError as error:
        return Check(name, "failed", str(error))


def _traces(agent: "Agent") -> str:
    if not agent.settings.save_traces:
        return "switched off"
    agent.traces.check()
    return f"saved in {agent.traces.folder}"


def _greet(model: "Model", top_logprobs: int = 0) -> "Reply":
    from langchain_core.messages import HumanMessage

    from expseek.models.request import Request

    greeting = [HumanMessage("Greet me in one short sentence.")]
    return model.reply(Request(greeting, max_tokens=16, top_logprobs=top_logprobs))


def _helper(model: "Model") -> str:
    _greet(model)
    return _describe(model)


def _describe(model: "Model") -> str:
    constrained = ", held to the step format by a grammar" * bool(
        model.connection.server.grammar_field
    )
    return f"{model.name} answers{constrained}"


def _entropy(agent: "Agent", reply: "Reply") -> Iterator[Check]:
    from expseek.guidance.gate import choose_bands

    if reply["entropies"] is None:
        yield Check(
            "logprobs",
            "warning",
            "none, so only plain signs of trouble bring guidance. For entropy, choose a --model "
            "and server that return top_logprobs, such as vLLM, llama.cpp or a local: model",
        )
        return
    yield Check("logprobs", "ok", f"entropy from the top {reply['top_logprobs']}")
    knowledge, name = agent.knowledge.snapshot(), agent.models.agent.name
    bands = choose_bands(agent.settings, name, reply["top_logprobs"], knowledge, agent.traces)
    for kind in STEP_KINDS:
        if band := bands.get(kind):
            found = "{lower:.3f}:{upper:.3f} on {signal} entropy ({origin})".format(**band)
            yield Check(f"{kind} band", "ok", found)
        else:
            yield Check(f"{kind} band", "warning", "none yet, so plain signs of trouble decide")
