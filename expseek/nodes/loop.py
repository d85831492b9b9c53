"""The graph's nodes. Each returns a `Change`, which the wiring records."""

import json
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage
from langgraph.types import interrupt

from expseek.errors import ContextFullError, InputError, ServiceError
from expseek.guidance.evidence import only_wraps
from expseek.guidance.gate import step_random
from expseek.guidance.trouble import repeats, repeats_advice, stuck
from expseek.messages import (
    calling_message,
    closing_message,
    guidance_messages,
    with_stored_images,
    without_report,
)
from expseek.models.request import Reply, Request
from expseek.prompts import render
from expseek.protocol.grammar import Allowed, step_grammar
from expseek.protocol.parser import Parsed, parse_step
from expseek.protocol.transcript import Frame, conversation, fixed_prefix
from expseek.recording import Change, record_call
from expseek.records import Guidance, Run, Step, StopReason, latest_answer, proposal_of, run_images
from expseek.run import (
    Agent,
    add_results,
    add_step,
    advise,
    assess_step,
    end,
    limit_reached,
    measured_step,
    start,
)
from expseek.state import State, is_subgraph
from expseek.text import clip, estimate_tokens, storable
from expseek.tools.scope import end_run
from expseek.traces.format import setup_of

MAX_GUIDANCE_CHARS = 10_000
_DEFAULT_CONTEXT = 32_768
_TOKENS_AN_IMAGE = 1200
_LEAST_OBSERVATION_CHARS = 200
_NODES_IN_A_STEP_AND_A_LAST_ONE = 5  # act, observe, guide; then act and finish.
_HOW = "Resume with true to go on as shown, false to drop the guidance, or guidance of your own."
_SHOWN = ("kind", "thought", "tool_calls", "answer", "observation", "entropy", "gate", "guidance")


def prepare(state: State, agent: Agent) -> Change:
    """Starts a run from the thread's messages."""
    stored = with_stored_images(state["messages"], agent.images, agent.settings)
    agent.tools.check()
    changed = [new for new, old in zip(stored, state["messages"], strict=True) if new is not old]
    return replace(
        start(stored, agent),
        setup=setup_of(agent.settings, agent.tools.own_names),
        messages=[] if is_subgraph() else changed,  # A host's messages are its own.
    )


def act(state: State, agent: Agent) -> Change:
    """Takes one step. An answer that the run already has outlasts a limit or a failure."""
    steps = state["steps"]
    spent = limit_reached(state, agent.settings)
    if spent and latest_answer(steps):
        return Change(stop_reason=spent)
    ending = spent or stuck(steps) or _out_of_steps(state, agent)
    try:
        step, reply, ending = _ask_agent(agent, state["run"], steps, ending)
    except ServiceError as error:
        full = isinstance(error, ContextFullError)
        if latest_answer(steps) is None and not (full and steps):
            raise
        return Change(stop_reason="context" if full else "model_error", error=str(error))
    calls_tools = step["tool_calls"] and not ending
    return replace(
        add_step(state, agent, step, last=ending is not None),
        reply=reply,
        stop_reason=ending,
        messages=[calling_message(state["run_id"], step)] if calls_tools else [],
    )


def observe(state: State, agent: Agent) -> Change:
    """Runs the calls of the latest message, which a host may have edited with `update_state`."""
    step = state["steps"][-1]
    if not step["tool_calls"]:
        return add_results(state, agent, step, [])
    calls = next(m for m in reversed(state["messages"]) if isinstance(m, AIMessage)).tool_calls
    step = {**step, "tool_calls": [{"name": c["name"], "arguments": c["args"]} for c in calls]}
    results = agent.tools.run(
        state, calls, agent.knowledge, save=lambda result: record_call(agent.traces, state, result)
    )
    change = add_results(state, agent, step, results)
    return replace(change, messages=list(map(without_report, results)))


def assess(state: State, agent: Agent) -> Change:
    """A node of its own, so that the step is saved before the judge is called."""
    return assess_step(state, agent)


def guide(state: State, agent: Agent) -> Change:
    """Also `answer_refine`. What a person may still change is a message only after the pause."""
    change = advise(state, agent)
    if state["stepping"] or not change.step:
        return change
    return replace(change, messages=guidance_messages(change.step))


def pause(state: State, agent: Agent) -> Change:
    """Waits for a person. It calls nothing, since an interrupted node starts over."""
    step = state["steps"][-1]
    shown = {key: value for key, value in step.items() if key in _SHOWN}
    asked = {"step": step["index"] + 1, **shown, "how": _HOW}
    while True:
        try:
            step = {**step, "guidance": _chosen(step, interrupt(asked))}
        except InputError as error:  # Raised, it would be met again on every later resume.
            asked["problem"] = str(error)
        else:
            return Change(step=step, messages=guidance_messages(step))


def finish(state: State, agent: Agent) -> Change:
    end_run(state["run_id"])
    conclusion = end(state, agent)
    closing = closing_message(conclusion["answer"], conclusion["stop_reason"])
    return Change(conclusion=conclusion, messages=[closing])


def users_guidance(text: str) -> Guidance:
    text = storable(text).strip()
    if not text:
        raise InputError("the guidance is empty")
    if len(text) > MAX_GUIDANCE_CHARS:
        raise InputError(f"the guidance is longer than {MAX_GUIDANCE_CHARS:,} characters")
    return Guidance(text=text, topics=[], lessons=[], by="user")


def _chosen(step: Step, choice: object) -> Guidance | None:
    offered = step["guidance"]
    if isinstance(choice, bool):
        return offered if choice else None
    if not isinstance(choice, str):
        raise InputError("the reply is not true, false or text")
    if choice.strip() in ("", offered and offered["text"]):
        return offered
    own = users_guidance(choice)
    return {**own, "quotes": offered["quotes"]} if offered and "quotes" in offered else own


def _out_of_steps(state: State, agent: Agent) -> StopReason | None:
    """A host's recursion limit is a step budget too."""
    extra_nodes = state["stepping"] + (agent.settings.trigger == "judge")
    cramped = state["remaining_steps"] < _NODES_IN_A_STEP_AND_A_LAST_ONE + extra_nodes
    return "max_steps" if cramped or len(state["steps"]) + 1 >= agent.settings.max_steps else None


def _ask_agent(
    agent: Agent, run: Run, steps: list[Step], ending: StopReason | None
) -> tuple[Step, Reply, StopReason | None]:
    """Drops the older half of the history until it fits, then part of the last observation.

    With an `ending`, the model is told to answer. Having to cut an observation is one too.
    """
    settings, model, frame = agent.settings, agent.models.agent, agent.frame(run)
    temperature = agent.policy.temperature
    seed = step_random(run, len(steps), "act").getrandbits(31)
    window = settings.context_tokens or model.connection.context_tokens or _DEFAULT_CONTEXT
    reply_tokens = min(agent.policy.step_tokens, window // 4)
    trimmed = steps[-1]["trimmed"] if steps else 0
    droppable = len(run["earlier_turns"]) + max(0, len(steps) - 1)
    while True:
        closing = render("last_step") if ending else ""
        messages = conversation(frame, run, steps, trimmed=trimmed, closing=closing)
        observation = (steps[-1]["observation"] if steps else None) or ""
        can_shrink = trimmed < droppable or len(observation) > _LEAST_OBSERVATION_CHARS
        if not can_shrink or _size(messages) + reply_tokens <= window:
            allowed = "answer" if ending else _allowed(frame, run, steps)
            request = Request(
                messages,
                reply_tokens,
                temperature=temperature,
                top_p=0.95 if temperature else None,
                seed=None if settings.seed is None else seed,
                top_logprobs=settings.top_logprobs,
                grammar=step_grammar(json.dumps(frame.tools), allowed),
                needs_images=bool(run_images(run, [])),
                fixed_prefix=fixed_prefix(frame, run),
            )
            try:
                reply = model.reply(request)
            except ContextFullError:
                if not can_shrink:
                    raise
            else:
                step = _read_step(reply, run, steps, last=ending is not None)
                return {**step, "trimmed": trimmed}, reply, ending
        if trimmed < droppable:
            trimmed += (droppable - trimmed + 1) // 2
        else:
            ending = "context"
            shorter = clip(observation, len(observation) // 2)
            steps = [*steps[:-1], {**steps[-1], "observation": shorter}]


def _size(messages: list[BaseMessage]) -> int:
    images = sum(len(each.content) // 2 for each in messages if isinstance(each.content, list))
    return images * _TOKENS_AN_IMAGE + sum(estimate_tokens(message.text) for message in messages)


def _allowed(frame: Frame, run: Run, steps: list[Step]) -> Allowed:
    if not frame.tools:
        return "answer"
    if "correction" in run:  # A small model believes whatever it has read last.
        return "answer" if frame.coached else "either"
    if not steps:
        return "either" if run_images(run, []) else "call"
    # Left to itself, a small model that has repeated an action goes on repeating it.
    looping = frame.coached and repeats(steps) and not steps[-1]["guidance"]
    return "answer" if looping or proposal_of(steps[-1]) else "either"


def _read_step(reply: Reply, run: Run, steps: list[Step], *, last: bool) -> Step:
    parsed = parse_step(reply["text"], cut=reply["cut"], native_calls=reply["native_calls"])
    prose = "" if repeats_advice(parsed.prose, run, steps) else parsed.prose
    if parsed.answer and repeats_advice(parsed.answer, run, steps):
        parsed = Parsed(
            parsed.thought, problem="the answer repeated advice, which is for you to act on"
        )
    elif prose and _may_answer_plainly(steps, last=last):
        thought = "" if parsed.thought == prose else parsed.thought
        parsed, prose = Parsed(thought, answer=prose), ""
    step = measured_step(
        len(steps),
        reply,
        thought=parsed.thought,
        tool_calls=parsed.calls,
        answer=parsed.answer,
        untagged=prose,
    )
    proposal = proposal_of(steps[-1]) if steps else None
    if proposal and only_wraps(step["answer"] or "", proposal, run["question"]):
        step["answer"] = proposal
    if parsed.problem:
        step["status"] = "unreadable"
        step["observation"] = render("unreadable", problem=parsed.problem)
    return step


def _may_answer_plainly(steps: list[Step], *, last: bool) -> bool:
    """After native tool calls, a reminder or the last call; never in place of a tagged answer."""
    if any(step["answer"] and "<answer" in step["text"].lower() for step in steps):
        return False
    native = any(step["tool_calls"] and '"name"' not in step["text"] for step in steps)
    return last or native or (bool(steps) and steps[-1]["status"] == "unreadable")
