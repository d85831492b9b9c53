"""What a job assumes of the server that runs its rollouts, checked before a run spends anything."""

from dataclasses import replace

from pydantic import BaseModel

from expseek.errors import InputError
from expseek.nodes.agent import Agent


class MismatchError(InputError):
    """A ValueError, so a LangGraph server passes its message on to the client."""


class Expectations(BaseModel):
    model: str
    guide_model: str
    revision: int
    token: str
    web: bool = True
    """Whether the run may use the web."""


def expectations_of(agent: Agent) -> Expectations:
    knowledge = agent.knowledge.snapshot(agent.revision)
    return Expectations(
        model=agent.models.agent.name,
        guide_model=agent.models.guide.name,
        revision=knowledge.revision,
        token=knowledge.token,
        web=agent.settings.uses_web,
    )


def as_expected(agent: Agent, expected: Expectations) -> Agent:
    """The agent, held to the expected revision of the knowledge."""
    agent = replace(agent, revision=expected.revision)
    try:
        found = expectations_of(agent)
    except InputError as error:
        raise MismatchError(f"it cannot read the job's knowledge ({error})") from error
    for role in ("model", "guide_model"):
        if (ours := getattr(found, role)) != (theirs := getattr(expected, role)):
            raise MismatchError(f"its {role.replace('_', ' ')} is {ours}, not {theirs}")
    if found.web and not expected.web:
        raise MismatchError("it uses the web, which the job has off")
    if found.token != expected.token:
        raise MismatchError(f"its revision {found.revision} is of another knowledge base")
    return agent
