"""One call of the agent's model as a step: after the gate on the one before, and before its own."""

import logging
from concurrent.futures import CancelledError
from typing import Any

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain_core.messages import AnyMessage, ToolMessage
from langgraph.errors import GraphBubbleUp

from expseek.middleware.calling import Handler, call_model
from expseek.middleware.prompting import coached
from expseek.middleware.reading import read_step, results_of, with_results, with_stored_images
from expseek.middleware.state import Changes
from expseek.operations.coach import Coach
from expseek.operations.gating import advised, assessed, fired
from expseek.operations.measuring import add_step
from expseek.operations.starting import UnusableQuestionError, start
from expseek.records import Step, latest_answer
from expseek.state import Update

_log = logging.getLogger(__name__)


def take_step(
    request: ModelRequest[Any], handler: Handler, coach: Coach, changes: Changes
) -> ModelResponse[Any]:
    state = changes.state
    if not state["run_id"]:
        system = [request.system_message] if request.system_message else []
        messages = with_stored_images([*system, *request.messages], coach)
        try:
            changes.apply(lambda: start(messages, coach))
        except UnusableQuestionError as error:
            _log.warning("the agent goes on without guidance: %s", error)
            return handler(request)
    observe(changes, coach, request.messages)
    response: ModelResponse[Any] = ModelResponse([])

    def act() -> Update:
        nonlocal response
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
            return {"stop_reason": "model_error", "error": failure}
        if reply is None:
            return {"stop_reason": "model_error", "error": "the model failed"}
        if (structured := response.structured_response) is not None:
            changes.set(expseek_structured={**state["expseek_structured"], message.id: structured})
        step = read_step(len(state["steps"]), reply, message, structured)
        step["reply_id"] = str(message.id)
        return add_step(state, coach, step, reply)

    changes.apply(act)
    if not state["stop_reason"] and (step := state["steps"][-1])["kind"] == "answer":
        _gate(changes, coach, step, last=_awaits_tools(response))
    return response


def observe(
    changes: Changes, coach: Coach, messages: list[AnyMessage], *, last: bool = False
) -> None:
    """Puts the latest step to the gate with its results, if that is still to do."""
    state = changes.state
    if not state["steps"] or (step := state["steps"][-1])["gate"]:
        return
    results = results_of(step["reply_id"], messages)
    if step["tool_calls"]:
        step = with_results(step, messages, state["run"], coach.settings)
    if results:
        step = {**step, "result_id": results[-1].id}
    _gate(changes, coach, step, last=last or not results)


def _gate(changes: Changes, coach: Coach, step: Step, *, last: bool) -> None:
    """The agent is not ours to stop: past `max_steps` it only gets no more guidance."""
    state, last = changes.state, last or step["index"] + 1 >= coach.settings.max_steps
    changes.apply(lambda: {"steps": [assessed(state, coach, step, last=last)]})
    if fired(state["steps"][-1]):
        changes.apply(lambda: {"steps": [advised(state, coach)]})


def _awaits_tools(response: ModelResponse[Any]) -> bool:
    """A structured answer can come with other calls, which must be answered before any turn."""
    calls = sum(len(getattr(message, "tool_calls", ())) for message in response.result)
    return calls > sum(isinstance(message, ToolMessage) for message in response.result)
