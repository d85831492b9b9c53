"""Takes a host's agent through the life of a run: a call of its model is a step."""

import logging
import time
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langgraph.errors import GraphBubbleUp

from expseek import run
from expseek.assignment import assigned_agent
from expseek.guidance.gate import step_random
from expseek.guidance.trouble import stuck
from expseek.messages import GUIDE_NAME, UnusableQuestionError
from expseek.middleware import host_messages
from expseek.middleware.calling import Handler, call_model, coached, guidance_text
from expseek.middleware.state import Changes, Pending, Tracked
from expseek.models.entropy import signals
from expseek.models.request import Reply
from expseek.recording import Change, Cost, costed
from expseek.records import Step, fired, latest_answer, new_step, total_usage
from expseek.run import Agent

_log = logging.getLogger(__name__)


def take_step(
    request: ModelRequest[Any], handler: Handler, agent: Agent, changes: Changes
) -> ModelResponse[Any]:
    state = changes.state
    if not state["run_id"]:
        system = [request.system_message] if request.system_message else []
        messages = host_messages.with_stored_images([*system, *request.messages], agent)
        try:
            changes.apply(lambda: run.start(messages, agent, host_messages.schemas(request.tools)))
        except UnusableQuestionError as error:
            _log.warning("the agent goes on without guidance: %s", error)
            return handler(request)
    _catch_up(changes, agent, request.messages)
    seed = None
    if assigned_agent():  # A job bounds and seeds its runs.
        taken = len(state["steps"])
        is_spent = taken >= agent.settings.max_steps
        if stop := "max_steps" if is_spent else run.limit_reached(state, agent.settings):
            changes.apply(lambda: Change(stop_reason=stop))
            return ModelResponse([])
        seed = step_random(state["run"], taken, "act").getrandbits(31)
    started = time.perf_counter()
    try:
        response, message, reply = call_model(coached(request, state), handler, agent, seed)
    except (GraphBubbleUp, CancelledError):
        raise
    except Exception as error:
        if latest_answer(state["steps"]) is None:
            raise
        # Guidance must not cost the agent an answer that it had. The error may hold a key.
        failure = f"the model failed after it had answered ({type(error).__name__})"
        _log.warning("%s; that answer stands", failure)
        changes.apply(lambda: Change(stop_reason="model_error", error=failure))
        return ModelResponse([])
    if reply is None:
        changes.apply(lambda: Change(stop_reason="model_error", error="the model failed"))
        return response
    if (structured := response.structured_response) is not None:
        changes.set(expseek_structured={**state["expseek_structured"], message.id: structured})
    pending = Pending(
        reply_id=str(message.id),
        reply=host_messages.as_let_through(reply, message),
        signals=signals(reply["tokens"], reply["entropies"]),
        usage=reply["usage"],
        seconds=time.perf_counter() - started,
        model_key=id(request.model),
        last=_awaits_tools(response),
    )
    changes.set(expseek_pending=pending)
    return response


def next_turn(changes: Changes, agent: Agent, pending: Pending) -> list[AnyMessage] | None:
    """The messages that send the pending reply back to the model. None lets it go on its way."""
    state = changes.state
    step, _ = _pending_step(state, pending)
    if step["tool_calls"] or stuck([*state["steps"], step]):
        return None
    if step["kind"] == "answer" and not _is_doubted(changes, agent, step, pending):
        return None
    _catch_up(changes, agent, [], can_send_back=True)
    step = state["steps"][-1]
    # LangChain itself answers a garbled call.
    is_garbled = host_messages.reply_message(step["reply_id"], state["messages"]).invalid_tool_calls
    problem = None if is_garbled else step["observation"]
    if told := "\n".join(filter(None, [problem, guidance_text(step)])):
        return [HumanMessage(told, name=GUIDE_NAME)]
    return [] if is_garbled else None


def close(changes: Changes, agent: Agent) -> None:
    """Concludes the run, and makes its answer the agent's last message."""
    state = changes.state
    _catch_up(changes, agent, state["messages"], last=True)
    if not state["steps"]:
        return
    step, latest = state["steps"][-1], state["messages"][-1]
    if step["tool_calls"] and isinstance(latest, ToolMessage) and not state["stop_reason"]:
        # A tool with `return_direct` has given the answer.
        direct = new_step(step["index"] + 1, answer=step["observation"], reply_id=latest.id)
        changes.apply(lambda: run.add_step(state, agent, direct, last=True))
    elif not state["stop_reason"] and (step["kind"] == "process" or step["guidance"]):
        # Unless its reply was empty, the agent was cut short, as by a limit of its own.
        changes.set(stop_reason="unreadable" if step["status"] == "unreadable" else "max_steps")
    changes.apply(lambda: Change(conclusion=run.end(state, agent)))
    _restore_answer(changes)


def _catch_up(
    changes: Changes,
    agent: Agent,
    messages: list[AnyMessage],
    *,
    last: bool = False,
    can_send_back: bool = False,
) -> None:
    """Records the pending reply as a step, with its results among `messages`, and guides it."""
    state = changes.state
    if not (pending := state["expseek_pending"]):
        return
    step, reply = _pending_step(state, pending)
    results = host_messages.results_of(step["reply_id"], messages)
    last = last or _is_past_limit(step, agent) or not (results or can_send_back)
    added = run.add_step(state, agent, step, last=last and step["kind"] == "answer")
    changes.add(replace(added, reply=reply), Cost(pending["usage"], pending["seconds"]))
    changes.set(expseek_pending=None)
    if step["kind"] == "process":
        step = host_messages.as_it_was_run(state["steps"][-1], results, messages)
        results = results if step["tool_calls"] else []
        changes.apply(lambda: run.add_results(state, agent, step, results, last=last))
    if state["steps"][-1]["gate"] is None:
        changes.apply(lambda: run.assess_step(state, agent))
    if fired(state["steps"][-1]):
        changes.apply(lambda: run.advise(state, agent))


def _is_doubted(changes: Changes, agent: Agent, answer: Step, pending: Pending) -> bool:
    """Records nothing, as the host's later hooks may still redact an answer that is let go."""
    state, last = changes.state, pending["last"] or _is_past_limit(answer, agent)
    added = run.add_step(state, agent, answer, last=last)
    answer, cost = added.step or answer, Cost(total_usage(), 0)
    if answer["gate"] is None:
        supposed = state.copy()
        supposed["steps"] = [*state["steps"], answer]
        judged, cost = costed(lambda: run.assess_step(supposed, agent))
        answer = judged.step or answer
    usage = total_usage(pending["usage"], cost.usage)
    changes.set(expseek_pending={**pending, "gate": answer["gate"], "usage": usage})
    return fired(answer)


def _pending_step(state: Tracked, pending: Pending) -> tuple[Step, Reply]:
    message = host_messages.reply_message(pending["reply_id"], state["messages"])
    reply = host_messages.as_let_through(pending["reply"], message)
    step = host_messages.read_step(state, reply, message)
    step["reply_id"], step["gate"] = pending["reply_id"], pending.get("gate")
    step["signals"], step["entropy"] = pending["signals"], pending["signals"].get("mean")
    return step, reply


def _is_past_limit(step: Step, agent: Agent) -> bool:
    """The agent is not ours to stop: past `max_steps` it only gets no more guidance."""
    return step["index"] + 1 >= agent.settings.max_steps


def _awaits_tools(response: ModelResponse[Any]) -> bool:
    """A structured answer can come with other calls, which must be answered before any turn."""
    calls = sum(len(getattr(message, "tool_calls", ())) for message in response.result)
    return calls > sum(isinstance(message, ToolMessage) for message in response.result)


def _restore_answer(changes: Changes) -> None:
    state, answer = changes.state, changes.update["answer"]
    index, steps = changes.update["answer_step"], state["steps"]
    is_a_steps = index is not None and steps[index]["answer"] == answer
    if not answer or (is_a_steps and index == len(steps) - 1 and not steps[-1]["guidance"]):
        return
    reply_id = steps[index]["reply_id"] if is_a_steps else ""
    drafts = (each for each in state["messages"] if each.id == reply_id)
    draft = next(drafts, None)  # As it now stands, which may be redacted.
    is_text = isinstance(draft, AIMessage) and not draft.tool_calls
    changes.set(messages=[AIMessage(draft.content if draft and is_text else answer)])
    if structured := state["expseek_structured"]:
        changes.set(structured_response=structured.get(reply_id))
