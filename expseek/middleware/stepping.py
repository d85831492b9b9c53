"""One call of the agent's model as a step: after the gate on the one before, and before its own."""

import logging
import time
from concurrent.futures import CancelledError
from typing import Any

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langgraph.errors import GraphBubbleUp

from expseek.guidance.trouble import stuck
from expseek.middleware.calling import Handler, call_model
from expseek.middleware.prompting import coached, guidance_text
from expseek.middleware.reading import (
    as_let_through,
    host_tools,
    read_step,
    reply_message,
    results_of,
    with_results,
    with_stored_images,
)
from expseek.middleware.state import Changes, Pending, Tracked
from expseek.models.entropy import signals
from expseek.models.meter import metered
from expseek.models.request import Reply
from expseek.operations.coach import Coach
from expseek.operations.gating import advised, assessed, fired
from expseek.operations.measuring import add_step
from expseek.operations.messages import GUIDE_NAME
from expseek.operations.starting import UnusableQuestionError, start
from expseek.records import Step, latest_answer, total_usage

_log = logging.getLogger(__name__)


def take_step(
    request: ModelRequest[Any], handler: Handler, coach: Coach, changes: Changes
) -> ModelResponse[Any]:
    state = changes.state
    if not state["run_id"]:
        system = [request.system_message] if request.system_message else []
        messages = with_stored_images([*system, *request.messages], coach)
        try:
            changes.apply(lambda: start(messages, coach, host_tools(request.tools), in_host=True))
        except UnusableQuestionError as error:
            _log.warning("the agent goes on without guidance: %s", error)
            return handler(request)
    observe(changes, coach, request.messages)
    started = time.perf_counter()
    try:
        response, message, reply = call_model(coached(request, state), handler, coach)
    except (GraphBubbleUp, CancelledError):
        raise
    except Exception as error:
        if latest_answer(state["steps"]) is None:
            raise
        # Guidance must not cost the agent an answer that it had. The error may hold a key.
        failure = f"the model failed after it had answered ({type(error).__name__})"
        _log.warning("%s; that answer stands", failure)
        changes.apply(lambda: {"stop_reason": "model_error", "error": failure})
        return ModelResponse([])
    if reply is None:
        changes.apply(lambda: {"stop_reason": "model_error", "error": "the model failed"})
        return response
    if (structured := response.structured_response) is not None:
        changes.set(expseek_structured={**state["expseek_structured"], message.id: structured})
    changes.set(
        expseek_pending=Pending(
            reply_id=str(message.id),
            reply=as_let_through(reply, message),
            signals=signals(reply["tokens"], reply["entropies"]),
            seconds=time.perf_counter() - started,
            model_key=id(request.model),
            last=_awaits_tools(response),
        )
    )
    return response


def next_turn(changes: Changes, coach: Coach, pending: Pending) -> list[AnyMessage] | None:
    """The messages that send the pending reply back to the model. None lets it go on its way."""
    state = changes.state
    step, _, message = _pending_step(state, pending, state["messages"])
    if step["tool_calls"]:
        return None
    if step["kind"] == "answer":
        update = add_step(state, coach, step, pending["reply"])
        banded: Any = {**state, "bands": update.get("bands", state["bands"])}
        last = pending["last"] or _is_past_limit(step, coach)
        with metered() as meter:
            gated = assessed(banded, coach, step, last=last)
        usage = total_usage(pending["reply"]["usage"], meter.usage)
        changes.set(
            expseek_pending={
                **pending,
                "gate": gated["gate"],
                "reply": {**pending["reply"], "usage": usage},
            }
        )
        if not fired(gated):
            return None
    elif stuck([*state["steps"], step]):
        return None
    settle(changes, coach, state["messages"])
    if step["kind"] == "answer":
        changes.apply(lambda: {"steps": [advised(state, coach)]})
        step = state["steps"][-1]
        return [HumanMessage(guidance_text(step), name=GUIDE_NAME)] if step["guidance"] else None
    _gate(changes, coach, state["steps"][-1], last=False)
    told = [] if message.invalid_tool_calls else [step["observation"] or ""]
    told += [guidance_text(state["steps"][-1])] if state["steps"][-1]["guidance"] else []
    return [HumanMessage("\n".join(told), name=GUIDE_NAME)] if told else []


def settle(changes: Changes, coach: Coach, messages: list[AnyMessage]) -> None:
    """Makes the pending reply a step, and only now writes it to the trace."""
    state = changes.state
    if pending := state["expseek_pending"]:
        step, reply, _ = _pending_step(state, pending, messages)
        step["gate"] = pending.get("gate")
        changes.add(add_step(state, coach, step, reply), reply["usage"], pending["seconds"])
        changes.set(expseek_pending=None)


def _pending_step(
    state: Tracked, pending: Pending, messages: list[AnyMessage]
) -> tuple[Step, Reply, AIMessage]:
    message = reply_message(pending["reply_id"], messages)
    reply = as_let_through(pending["reply"], message)
    structured = state["expseek_structured"].get(pending["reply_id"])
    step = read_step(len(state["steps"]), reply, message, structured)
    measured = pending["signals"]
    step.update(
        {"reply_id": pending["reply_id"], "signals": measured, "entropy": measured.get("mean")}
    )
    return step, reply, message


def observe(
    changes: Changes, coach: Coach, messages: list[AnyMessage], *, last: bool = False
) -> None:
    """Puts the latest step to the gate with its results, if that is still to do."""
    state = changes.state
    settle(changes, coach, state["messages"])
    if not state["steps"] or (step := state["steps"][-1])["gate"]:
        return
    results = results_of(step["reply_id"], messages)
    if step["tool_calls"]:
        step = with_results(step, messages, state, coach.settings)
    if results:
        step = {**step, "result_id": results[-1].id}
    _gate(changes, coach, step, last=last or not results)


def _is_past_limit(step: Step, coach: Coach) -> bool:
    """The agent is not ours to stop: past `max_steps` it only gets no more guidance."""
    return step["index"] + 1 >= coach.settings.max_steps


def _gate(changes: Changes, coach: Coach, step: Step, *, last: bool) -> None:
    state, last = changes.state, last or _is_past_limit(step, coach)
    changes.apply(lambda: {"steps": [assessed(state, coach, step, last=last)]})
    if fired(state["steps"][-1]):
        changes.apply(lambda: {"steps": [advised(state, coach)]})


def _awaits_tools(response: ModelResponse[Any]) -> bool:
    """A structured answer can come with other calls, which must be answered before any turn."""
    calls = sum(len(getattr(message, "tool_calls", ())) for message in response.result)
    return calls > sum(isinstance(message, ToolMessage) for message in response.result)
