"""Takes one step: one model call, read as a tool call or an answer, with its entropy."""

import json
from dataclasses import replace

from langchain_core.messages import BaseMessage

from expseek.errors import ContextFullError, ServiceError
from expseek.guidance.gate import step_random
from expseek.guidance.reading import cut_to_marked
from expseek.guidance.trouble import repeats, repeats_advice, stuck
from expseek.models.request import Reply, Request
from expseek.nodes.agent import Agent
from expseek.nodes.entropy_gate import with_gate
from expseek.nodes.messages import calling_message
from expseek.operations.gating import limit_reached
from expseek.operations.measuring import add_step, measured_step
from expseek.prompts import render
from expseek.protocol.grammar import Allowed, step_grammar
from expseek.protocol.parser import Parsed, parse_step
from expseek.protocol.transcript import conversation, fixed_prefix, is_withdrawn
from expseek.records import Run, Step, StopReason, latest_answer, run_images
from expseek.state import State, Update
from expseek.text import clip, estimate_tokens

_DEFAULT_CONTEXT = 32_768
_TOKENS_AN_IMAGE = 1200
_NODES_IN_A_STEP_AND_A_LAST_ONE = 5  # act, observe, guide; then act and finish.


def act(state: State, agent: Agent) -> Update:
    run, steps = state["run"], state["steps"]
    spent = limit_reached(state, agent.settings)
    if spent and latest_answer(steps):
        return {"stop_reason": spent}
    ending = spent or stuck(steps) or _out_of_steps(state, agent)
    try:
        reply, trimmed, ending = _reply_within_context(agent, run, steps, ending)
    except ServiceError as error:
        full = isinstance(error, ContextFullError)
        if latest_answer(steps) is None and not (full and steps):
            raise
        return {"stop_reason": "context" if full else "model_error", "error": str(error)}

    step = _read_step(reply, run, steps, last=ending is not None)
    step["trimmed"] = trimmed
    update = add_step(state, agent, step, reply)
    if ending or step["kind"] == "answer":
        banded: State = {**state, "bands": update.get("bands", state["bands"])}
        update["steps"] = [with_gate(banded, agent, step, last=ending is not None)]
    elif step["tool_calls"]:
        update["messages"] = [calling_message(state["run_id"], step)]
    return {**update, "stop_reason": ending} if ending else update


def _out_of_steps(state: State, agent: Agent) -> StopReason | None:
    """A host's recursion limit is a step budget too."""
    extra_nodes = state["stepping"] + (agent.settings.trigger == "judge")
    cramped = state["remaining_steps"] < _NODES_IN_A_STEP_AND_A_LAST_ONE + extra_nodes
    return "max_steps" if cramped or len(state["steps"]) + 1 >= agent.settings.max_steps else None


def _reply_within_context(
    agent: Agent, run: Run, steps: list[Step], ending: StopReason | None
) -> tuple[Reply, int, StopReason | None]:
    """Drops the older half of the history until it fits, then part of the last observation."""
    settings, model = agent.settings, agent.models.agent
    window = settings.context_tokens or model.connection.context_tokens or _DEFAULT_CONTEXT
    reply_tokens = min(settings.step_tokens, window // 4)
    trimmed = steps[-1]["trimmed"] if steps else 0
    droppable = len(run["earlier_turns"]) + max(0, len(steps) - 1)
    while True:
        closing = render("last_step") if ending else ""
        messages = conversation(agent.frame(run), run, steps, trimmed=trimmed, closing=closing)
        observation = (steps[-1]["observation"] if steps else None) or ""
        can_shrink = trimmed < droppable or len(observation) > 200
        if not can_shrink or _size(messages) + reply_tokens <= window:
            try:
                request = _request(agent, run, steps, messages, ending)
                return model.reply(replace(request, max_tokens=reply_tokens)), trimmed, ending
            except ContextFullError:
                if not can_shrink:
                    raise
        if trimmed < droppable:
            trimmed += (droppable - trimmed + 1) // 2
        else:
            ending = "context"
            shorter = clip(observation, len(observation) // 2)
            steps = [*steps[:-1], {**steps[-1], "observation": shorter}]


def _size(messages: list[BaseMessage]) -> int:
    images = sum(len(each.content) // 2 for each in messages if isinstance(each.content, list))
    return images * _TOKENS_AN_IMAGE + sum(estimate_tokens(message.text) for message in messages)


def _request(
    agent: Agent,
    run: Run,
    steps: list[Step],
    messages: list[BaseMessage],
    ending: StopReason | None,
) -> Request:
    settings = agent.settings
    frame, has_images = agent.frame(run), bool(run_images(run, []))
    allowed: Allowed = "either" if steps or has_images else "call"
    # Left to itself, a small model that has repeated an action goes on repeating it.
    looping = frame.coached and repeats(steps) and not steps[-1]["guidance"]
    has_reread = frame.coached and bool(steps) and is_withdrawn(steps[-1])
    if ending or looping or has_reread or not frame.tools:
        allowed = "answer"
    seed = step_random(run, len(steps), "act").getrandbits(31)
    return Request(
        messages,
        settings.max_tokens,
        temperature=settings.sampling_temperature,
        top_p=0.95 if settings.sampling_temperature else None,
        seed=None if settings.seed is None else seed,
        top_logprobs=settings.top_logprobs,
        grammar=step_grammar(json.dumps(frame.tools), allowed),
        needs_images=has_images,
        fixed_prefix=fixed_prefix(frame, run),
    )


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
    if step["answer"] and steps and is_withdrawn(steps[-1]):
        step["answer"] = cut_to_marked(step["answer"], steps[-1]["reading"])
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
