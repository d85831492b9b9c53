"""Asks the agent's model for its next step, within its context, and reads the reply."""

import json

from langchain_core.messages import BaseMessage

from expseek.errors import ContextFullError
from expseek.guidance.evidence import content_words
from expseek.guidance.gate import step_random
from expseek.guidance.trouble import repeats, repeats_advice
from expseek.models.request import Reply, Request
from expseek.prompts import render
from expseek.protocol.grammar import Allowed, step_grammar
from expseek.protocol.parser import Parsed, parse_step
from expseek.protocol.transcript import Frame, conversation, fixed_prefix
from expseek.records import Run, Step, StopReason, proposal_of, run_images
from expseek.run import Agent, measured_step
from expseek.text import clip, estimate_tokens

_DEFAULT_CONTEXT = 32_768
_TOKENS_AN_IMAGE = 1200
_LEAST_OBSERVATION_CHARS = 200


def ask_agent(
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
    if proposal and content_words(proposal) < content_words(step["answer"] or ""):
        step["answer"] = proposal  # It was accepted, and only wrapped in a sentence.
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
