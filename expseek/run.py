"""The life of a run, for the graph and the middleware alike.

`start`, then `add_step` and `add_results` until the agent is done, then `end`. A step meets the
gate as soon as it is whole, and gets `advise` if that fired. None of these alters its
arguments or writes the trace: `recording.record` does that.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any

from langchain_core.language_models import LanguageModelLike
from langchain_core.messages import AnyMessage, SystemMessage, ToolMessage

from expseek.errors import ExpseekError
from expseek.guidance import corrections, gate, worked
from expseek.guidance.advisors import finds_mistake, repeat_correction
from expseek.guidance.briefing import has_advice, with_examples
from expseek.guidance.conclusion import check_can_abstain, conclude, work_of
from expseek.guidance.consultation import Advice, Consultation
from expseek.guidance.observation import observed
from expseek.images import HeldImages, ImageStore
from expseek.knowledge import KnowledgeBase, Snapshot
from expseek.messages import question_and_history
from expseek.models.entropy import signals
from expseek.models.model import Model
from expseek.models.replay import Memory
from expseek.models.request import Reply
from expseek.models.roles import Models, open_models
from expseek.policy import METHODS, Policy
from expseek.protocol.pictures import pictures_of
from expseek.protocol.transcript import Frame, describe_tool, frame
from expseek.recording import Change
from expseek.records import Bands, Conclusion, Example, Run, Step, StopReason, new_step
from expseek.settings import Settings
from expseek.state import Progress
from expseek.text import clip, storable
from expseek.toolbox import Schemas, Toolbox, Tools
from expseek.traces import TraceStore
from expseek.traces.home import SavedRuns
from expseek.traces.store import NoTraces

_TOOL_CHARS = 200
_MOST_EXAMPLES = 3


@dataclass(frozen=True, kw_only=True)
class Agent:
    """All that a run works with. Under the middleware its toolbox is empty."""

    settings: Settings
    models: Models
    tools: Toolbox
    images: ImageStore
    knowledge: KnowledgeBase
    traces: TraceStore
    earlier_runs: TraceStore
    """Where provisional bands come from."""
    revision: int | None = None
    """Of the knowledge. By default each run takes the latest."""
    hides_own_lessons: bool = False
    """In a job, no task is shown what was learned from that same task."""

    @cached_property
    def policy(self) -> Policy:
        return METHODS[self.settings.method](self.settings, self.models)

    def snapshot(self, run: Run) -> Snapshot:
        return self.knowledge.snapshot(run["revision"])

    def frame(self, run: Run) -> Frame:
        has_images = any(turn["images"] for turn in [*run["earlier_turns"], run])
        with_image_tools = has_images or self.policy.always_has_image_tools
        tools = self.tools.schemas(run, self.knowledge, with_image_tools=with_image_tools)
        return frame(tools, self.images, coached=self.models.agent.profile.is_coached)


def assemble(
    settings: Settings,
    model: LanguageModelLike | None = None,
    guide_model: LanguageModelLike | None = None,
    tools: Tools | None = None,
    remember: Memory | None = None,
) -> Agent:
    """`remember` keeps the responses of models and of the web."""
    models, home = open_models(settings, model, guide_model, remember), settings.home
    settings = settings.changed(model=models.agent.name) if model else settings
    if settings.save_traces:
        traces = TraceStore(home / "traces", partial(SavedRuns(home).trim, settings))
        images = ImageStore(home / "images")
    else:
        traces, images = NoTraces(home / "traces"), HeldImages(home / "images")
    return Agent(
        settings=settings,
        models=models,
        tools=Toolbox(settings, tools, models, images, remember),
        images=images,
        knowledge=KnowledgeBase(settings),
        traces=traces,
        earlier_runs=traces,
    )


def start(messages: list[AnyMessage], agent: Agent, host_tools: Schemas | None = None) -> Change:
    """Fixes the seed and the revision of the knowledge, and writes the briefing."""
    settings, (turn, earlier) = agent.settings, question_and_history(messages)
    knowledge = agent.knowledge.snapshot(agent.revision)
    instructions = (storable(each.text) for each in messages if isinstance(each, SystemMessage))
    run = Run(
        question=turn["question"],
        images=turn["images"],
        instructions="\n\n".join(instructions),
        earlier_turns=earlier,
        briefing=None,
        started=now(),
        model=agent.models.agent.name,
        seed=secrets.randbits(31) if settings.seed is None else settings.seed,
        revision=knowledge.revision,
        options=settings.run_options,
        work=work_of(settings, agent.tools.own_schemas if host_tools is None else host_tools),
    )
    if host_tools is not None:
        run["host_tools"] = [clip(describe_tool(tool), _TOOL_CHARS) for tool in host_tools]
        run["host_tool_names"] = [tool["name"] for tool in host_tools]
    check_can_abstain(settings, run, knowledge)
    is_correctable = agent.policy.heeds_corrections and not agent.hides_own_lessons
    if is_correctable and (correction := corrections.in_force(run, knowledge)):
        return Change(run={**run, "correction": correction})  # No briefing could add to it.
    if has_advice(knowledge) and agent.policy.is_briefed:
        pictures = pictures_of(agent.images, run["images"], run)
        run["briefing"] = agent.policy.briefer.brief(run["question"], pictures, knowledge)
    if agent.policy.shows_examples and (examples := _examples(agent, run)):
        run["briefing"] = with_examples(run["briefing"], examples)
    return Change(run=run)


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


def add_step(state: Progress, agent: Agent, step: Step, *, last: bool = False) -> Change:
    """`last` says that no step can follow. Any other tool step is whole only with its results."""
    bands = None
    # A band belongs to one k, which is known once the server has given logprobs.
    if step["entropy"] is not None and all(past["entropy"] is None for past in state["steps"]):
        bands = bands_for(agent, state["run"], step)
        state = {**state, "bands": bands}
    if step["gate"] is None and (last or step["kind"] == "answer"):
        step = _gated(state, agent, step, last=last)
    return Change(step=step, bands=bands)


def add_results(
    state: Progress, agent: Agent, step: Step, results: Sequence[ToolMessage], *, last: bool = False
) -> Change:
    if results:
        earlier = state["steps"][: step["index"]]
        step = observed(step, results, state["run"], earlier, agent.tools.observation_chars)
    return Change(step=_gated(state, agent, step, last=last))


def assess_step(state: Progress, agent: Agent) -> Change:
    """For a step that has no decision yet: it waits for the judge, or a fork has cleared it."""
    step = _gated(state, agent, state["steps"][-1])
    if step["gate"] is not None:
        return Change(step=step)
    case = _consultation(state, agent, agent.models.judge)
    try:
        is_mistake = finds_mistake(case)
    except ExpseekError as error:
        step, is_mistake = _after_failure(step, f"no verdict: it failed: {error}"), None
    return Change(step=_gated(state, agent, step, verdict=gate.Verdict(is_mistake)))


def advise(state: Progress, agent: Agent) -> Change:
    """Nothing that fails here stops the run: the step's notes say what did."""
    step, case = state["steps"][-1], _consultation(state, agent, agent.models.guide)
    try:
        advice = repeat_correction(case) or agent.policy.advisor(case)
    except ExpseekError as error:
        step, advice = _after_failure(step, f"no guidance: it failed: {error}"), Advice()
    step = {
        **step,
        "guidance": advice.guidance,
        "notes": [*step["notes"], *case.notes, *filter(None, [advice.note])],
        "outage": step["outage"] or case.outage,
    }
    return Change(step={**step, "reading": advice.reading} if advice.reading else step)


def end(state: Progress, agent: Agent) -> Conclusion:
    run, stopped = state["run"], state["stop_reason"] or "answer"
    conclusion = conclude(run, state["steps"], stopped, agent.settings, agent.snapshot(run))
    agent.traces.index(state["run_id"])
    return conclusion


def limit_reached(state: Progress, settings: Settings) -> StopReason | None:
    usage = state["usage"]
    if usage["input_tokens"] + usage["output_tokens"] >= settings.max_run_tokens:
        return "token_limit"
    return "time_limit" if state["seconds"] >= settings.max_run_seconds else None


def bands_for(agent: Agent, run: Run, step: Step) -> Bands:
    return gate.choose_bands(
        agent.settings, run["model"], step["top_logprobs"], agent.snapshot(run), agent.earlier_runs
    )


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _gated(
    state: Progress,
    agent: Agent,
    step: Step,
    *,
    last: bool = False,
    verdict: gate.Verdict | None = None,
) -> Step:
    """The one place where the gate is decided."""
    steps = [*state["steps"][: step["index"]], step]
    last = last or limit_reached(state, agent.settings) is not None
    rules = agent.policy.rules
    decision = gate.decide(state["run"], steps, state["bands"], rules, last=last, verdict=verdict)
    return {**step, "gate": decision}


def _consultation(state: Progress, agent: Agent, model: Model) -> Consultation:
    run, steps, settings = state["run"], state["steps"], agent.settings
    seed = gate.step_random(run, steps[-1]["index"], "guide").getrandbits(31)
    return Consultation(
        run=run,
        steps=steps,
        frame=agent.frame(run),
        model=model,
        is_agents_model=model is agent.models.agent,
        room=agent.policy.guides_room,
        max_tokens=settings.max_tokens,
        seed=None if settings.seed is None else seed,
        banks=agent.policy.banks(agent.snapshot(run)),
        find_examples=partial(_examples, agent, run),
    )


def _examples(agent: Agent, run: Run) -> list[Example]:
    knowledge = agent.snapshot(run)
    if not knowledge.experiences("worked"):
        return []
    tools = run.get("host_tool_names") or [tool["name"] for tool in agent.frame(run).tools]
    hidden = agent.hides_own_lessons
    return worked.nearest(run["question"], knowledge, tools, _MOST_EXAMPLES, hides_own=hidden)


def _after_failure(step: Step, note: str) -> Step:
    return {**step, "notes": [*step["notes"], note], "outage": True, "helper_failed": True}
