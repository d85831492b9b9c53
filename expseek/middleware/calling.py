"""Calls the agent's model through its handler, asking for logprobs where that is known to work."""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage
from langchain_openai.chat_models.base import BaseChatOpenAI

from expseek.models import meter
from expseek.models.model import read_reply
from expseek.models.overhearing import overheard
from expseek.models.plain_logprobs import with_plain_logprobs
from expseek.models.request import Reply, Request
from expseek.operations.coach import Coach

Handler = Callable[[ModelRequest[Any]], ModelResponse[Any]]


def call_model(
    request: ModelRequest[Any], handler: Handler, coach: Coach
) -> tuple[ModelResponse[Any], AIMessage, Reply | None]:
    """No reply means that the model failed, and other middleware wrote a notice in its place."""
    model = request.model
    own = getattr(model, "top_logprobs", None) or request.model_settings.get("top_logprobs")

    def call(_: object, fields: dict[str, Any]) -> ModelResponse[Any]:
        if "logprobs" not in fields:
            return handler(request.override(model=with_plain_logprobs(model)) if own else request)
        asked = {name: fields[name] for name in ("logprobs", "top_logprobs")}
        if isinstance(model, BaseChatOpenAI):  # Settings would also reach a fallback model.
            quick = with_plain_logprobs(model).model_copy(update=asked)
            return handler(request.override(model=quick))
        return handler(request.override(model_settings={**request.model_settings, **asked}))

    wanted = Request([], 0, top_logprobs=0 if own else coach.settings.top_logprobs)
    with overheard() as endings:
        response, top_logprobs = coach.models.agent.connection.send(wanted, call)
    replies = (each for each in reversed(response.result) if isinstance(each, AIMessage))
    given = next(replies, AIMessage(""))
    if any(endings[-1:]) and not (given.response_metadata or given.tool_calls):
        return response, given, None
    reply = read_reply(given, own or top_logprobs)
    meter.count(reply["usage"])
    metadata = dict(given.response_metadata)
    if top_logprobs and not getattr(model, "logprobs", None):
        metadata.pop("logprobs", None)  # They would swell every checkpoint.
    # A copy, since a LangChain cache may hold the message itself.
    message = given.model_copy(
        update={"id": given.id or str(uuid4()), "response_metadata": metadata}
    )
    response.result = [message if each is given else each for each in response.result]
    return response, message, reply
