"""Sends a request to a chat model: with retries, and without whatever its server refuses."""

import logging
import math
import re
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import openai
import tenacity
from langchain_core.language_models import BaseChatModel, LanguageModelLike
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from pydantic import SecretStr

from expseek.models import failures
from expseek.models.overhearing import overheard
from expseek.models.plain_logprobs import with_plain_logprobs
from expseek.models.profiles import Server
from expseek.models.request import Request

_log = logging.getLogger(__name__)

Call = Callable[[Sequence[BaseMessage], dict[str, Any]], Any]
Wrapper = Callable[[Sequence[BaseMessage]], AbstractContextManager[object]]

_ATTEMPTS = 4
_DEADLINE_IN_TIMEOUTS = 1.4
_FEW_LOGPROBS = 5  # What the stingier servers allow.
_GUESS_SECONDS = 300
# Request fields that a call can do without, and the words that servers refuse them with.
_DISPENSABLE = {
    "logprobs": "log.?prob",
    "max_tokens": "max_(completion_)?tokens",
    "temperature": "temperature",
    "top_p": "top_p",
    "seed": "seed",
    "response_format": "response.format|json|schema",
    "extra_body": "grammar|structured.output|ebnf",
}
_ABOUT_SIZE = re.compile(rf"top.?log|\b{_FEW_LOGPROBS}\b|max|most", re.I)
_NOT_ABOUT_FIELDS = re.compile(r"\bkey\b|filter|policy|safety|moderat|inspection|region", re.I)


@dataclass
class Connection:
    chat: LanguageModelLike
    speaks_openai: bool
    timeout: float | None = None
    """None for a caller's own model, which keeps its own retries and sampling settings."""
    server: Server = field(default_factory=Server)
    context_tokens: int | None = None
    parameters: int | None = None
    model_option: str = "the chat model"
    address_prefix: str = "--"
    key: SecretStr | None = None
    starting_with: Wrapper = nullcontext
    """Wraps each request, given its fixed prefix."""
    refused: dict[str, float] = field(default_factory=dict)
    """What to leave out, and until when."""

    def send(self, request: Request, call: Call | None = None) -> tuple[Any, int]:
        """The model's message, and how many logprobs were asked for in the end.

        `call` takes the messages and the request's fields, for a host that calls the model itself.
        """
        known = {name for name, until in self.refused.copy().items() if until > time.monotonic()}
        learned: dict[str, float] = {}
        while True:
            refused = known | learned.keys()
            fields, messages = self._fields(request, refused), request.messages
            if "images" in refused and not request.needs_images:
                messages = [
                    each.model_copy(update={"content": str(each.text)}) for each in messages
                ]
            try:
                with self.starting_with(request.fixed_prefix), overheard() as endings:
                    message = (call or self._call)(messages, fields)
            except openai.APIStatusError as error:
                has_images = any(isinstance(each.content, list) for each in messages)
                if not (has_images and failures.refuses_images(error)):
                    learned |= _blame(error, fields)
                elif request.needs_images:
                    raise failures.NoImagesError(str(error)) from None
                else:
                    learned["images"] = math.inf
            else:
                if hidden := _named(next(filter(None, endings), None), fields):
                    learned |= hidden  # A fallback replied, only because of what we had added.
                    continue
                for name in learned.keys() & {"images", "logprobs"} - self.refused.keys():
                    _log.warning(
                        "%s: the server refused %s; going on without", self.model_option, name
                    )
                self.refused |= learned
                return message, fields.get("top_logprobs", 0)

    def _fields(self, request: Request, refused: set[str]) -> dict[str, Any]:
        if not self.speaks_openai:
            return {}
        fields: dict[str, Any] = {"stream": False, "seed": request.seed}
        if request.top_logprobs and "logprobs" not in refused:
            most = _FEW_LOGPROBS if "top_logprobs" in refused else request.top_logprobs
            fields |= {"logprobs": True, "top_logprobs": min(most, request.top_logprobs)}
        if self.timeout is not None:
            length = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
            fields |= {length: request.max_tokens}
            fields |= {"temperature": request.temperature, "top_p": request.top_p}
        elif request.overrides_temperature:
            fields["temperature"] = request.temperature
        if self.server.grammar_field and request.grammar:
            body: Any = request.grammar
            for name in reversed(self.server.grammar_field):
                body = {name: body}
            fields["extra_body"] = body
        elif request.json_schema and self.timeout is not None:
            schema = {"name": "reply", "schema": request.json_schema}
            fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        dropped = refused - {"top_logprobs"}
        return {k: value for k, value in fields.items() if value is not None and k not in dropped}

    def _call(self, messages: Sequence[BaseMessage], fields: dict[str, Any]) -> Any:
        # This tag keeps raw steps and guide replies out of a host's token stream.
        config: RunnableConfig = {"tags": ["nostream"]}
        timeout = self.timeout
        if timeout is None:
            chat = with_plain_logprobs(self.chat) if "logprobs" in fields else self.chat
            return _with_fields(chat, fields).invoke(messages, config)
        invoke = partial(self.chat.invoke, messages, config, **fields)
        allowed = timeout * _DEADLINE_IN_TIMEOUTS
        deadline = time.monotonic() + allowed
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(failures.is_passing),
            stop=tenacity.stop_after_attempt(_ATTEMPTS) | tenacity.stop_before_delay(allowed),
            wait=_pause,
            reraise=True,
        )
        return retrying(lambda: invoke(timeout=max(0.1, min(timeout, deadline - time.monotonic()))))


def _with_fields(chat: Any, fields: dict[str, Any]) -> Any:
    """They are kept from fallback models, which may be another provider's."""
    if isinstance(chat, RunnableWithFallbacks):
        return chat.model_copy(update={"runnable": _with_fields(chat.runnable, fields)})
    if isinstance(chat, RunnableBindingBase) and not isinstance(chat.bound, BaseChatModel):
        return chat.model_copy(update={"bound": _with_fields(chat.bound, fields)})
    return chat.bind(**fields) if fields else chat


def _blame(error: openai.APIStatusError, fields: dict[str, Any]) -> dict[str, float]:
    """The field to give up and until when. Raises the error if no field can be at fault."""
    if named := _named(error, fields):
        return named
    said = _complaint(error)
    guess = next((name for name in ("logprobs", "response_format") if name in fields), None)
    if not (said and guess) or failures.is_unknown_model(error) or _NOT_ABOUT_FIELDS.search(said):
        raise error
    return {"top_logprobs" if _many_logprobs(fields) else guess: time.monotonic() + _GUESS_SECONDS}


def _named(error: BaseException | None, fields: dict[str, Any]) -> dict[str, float]:
    """The field that the error itself names, if any, to be given up for good."""
    said = _complaint(error)
    for name, words in _DISPENSABLE.items():
        if name in fields and re.search(words, said, re.I):
            fewer_may_do = (
                name == "logprobs" and _many_logprobs(fields) and _ABOUT_SIZE.search(said)
            )
            return {"top_logprobs" if fewer_may_do else name: math.inf}
    return {}


def _complaint(error: BaseException | None) -> str:
    """What a server said against a request's form. Empty for any other failure."""
    if not isinstance(error, openai.APIStatusError) or failures.is_context_full(error):
        return ""
    return str(error.body or error.message) if error.status_code in (400, 403, 422) else ""


def _many_logprobs(fields: dict[str, Any]) -> bool:
    return bool(fields.get("top_logprobs", 0) > _FEW_LOGPROBS)


def _pause(attempt: tenacity.RetryCallState) -> float:
    asked = failures.retry_after(attempt.outcome.exception() if attempt.outcome else None)
    return max(asked, tenacity.wait_random_exponential(0.5, min=0.1)(attempt))
