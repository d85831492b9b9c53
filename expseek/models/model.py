"""One chat call: its request, its retries, and the entropy of its reply."""

import logging
import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import openai
import tenacity
from langchain_core.language_models import LanguageModelLike
from langchain_core.messages import AIMessage, BaseMessage
from pydantic import SecretStr
from typing_extensions import TypedDict

from expseek.errors import ContextFullError, ServiceError
from expseek.models import failures, meter
from expseek.models.entropy import token_entropies
from expseek.records import Usage
from expseek.settings import LOCAL
from expseek.text import storable

_log = logging.getLogger(__name__)

_ATTEMPTS = 4
_DEADLINE_IN_TIMEOUTS = 1.4
_WIDELY_ALLOWED_TOP_LOGPROBS = 5
# Request fields that a call can do without, and the words that servers refuse them with.
_DISPENSABLE = {
    "logprobs": "log.?prob",
    "max_tokens": "max_(completion_)?tokens",
    "temperature": "temperature",
    "top_p": "top_p",
    "seed": "seed",
    "extra_body": "grammar|structured.output|ebnf",
}


@dataclass
class Connection:
    chat: LanguageModelLike
    speaks_openai: bool
    timeout: float | None = None
    """None for a caller's own model, which keeps its own retries and sampling settings."""
    grammar_field: tuple[str, ...] | None = None
    context_tokens: int | None = None
    model_option: str = "the chat model"
    address_prefix: str = "--"
    key: SecretStr | None = None
    refused: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Request:
    messages: Sequence[BaseMessage]
    max_tokens: int
    temperature: float = 0.0
    top_p: float | None = None
    seed: int | None = None
    top_logprobs: int = 0
    grammar: str | None = None
    """In GBNF, for servers that can follow one."""
    needs_images: bool = True
    """If not, a server that refuses images is asked again without them."""
    is_usable: "Callable[[Reply], bool] | None" = None
    """A reply that fails this is never replayed."""


class Reply(TypedDict):
    text: str
    native_calls: list[dict[str, Any]]
    """Each has a name, and arguments that are a dict or unparsed text."""
    cut: bool
    tokens: list[str]
    entropies: list[float] | None
    top_logprobs: int
    usage: Usage


class Model:
    """Connects on first use, so that building a graph starts and downloads nothing."""

    def __init__(
        self, name: str, connect: Callable[[], Connection], address: str | None = None
    ) -> None:
        self.name = name
        self.address = address
        self.is_embedded = name.startswith(LOCAL)
        self._connect = connect
        self._connection: Connection | None = None
        self._lock = threading.Lock()

    @property
    def connection(self) -> Connection:
        with self._lock:
            self._connection = self._connection or self._connect()
            return self._connection

    def reply(self, request: Request) -> Reply:
        connection = self.connection
        try:
            reply = _negotiate(connection, request)
        except Exception as error:  # noqa: BLE001  A caller's chat model may raise anything.
            key = connection.key.get_secret_value() if connection.key else ""
            reason = failures.explain(
                error, connection.model_option, connection.address_prefix, key
            )
            if failures.is_context_full(error):
                raise ContextFullError(f"{self.name}: the prompt exceeds its context") from None
            # A server's error text can repeat the key, so it stays out of tracebacks.
            hidden = isinstance(
                error, openai.APIError | failures.BadReplyError | failures.NoImagesError
            )
            raise ServiceError(f"{self.name}: {reason}") from (None if hidden else error)
        meter.count(reply["usage"])
        return reply


def _negotiate(connection: Connection, request: Request) -> Reply:
    """Give up what the server refuses, one field at a time, and remember what then worked."""
    refused = set(connection.refused)
    while True:
        fields, messages = _fields(connection, request, refused), request.messages
        if "images" in refused and not request.needs_images:
            messages = [each.model_copy(update={"content": str(each.text)}) for each in messages]
        try:
            message = _call(connection, messages, fields)
        except openai.APIStatusError as error:
            has_images = any(isinstance(message.content, list) for message in messages)
            if has_images and failures.refuses_images(error):
                if request.needs_images:
                    raise failures.NoImagesError(str(error)) from None
                _log.warning(
                    "%s takes no images, so it works without them", connection.model_option
                )
                refused.add("images")
                continue
            culprit = _culprit(error, fields)
            if culprit is None:
                raise
            refused.add(culprit)
        else:
            connection.refused |= refused
            return _read(message, fields.get("top_logprobs", 0))


def _fields(connection: Connection, request: Request, refused: set[str]) -> dict[str, Any]:
    if not connection.speaks_openai:
        return {}
    fields: dict[str, Any] = {"stream": False, "seed": request.seed}
    if request.top_logprobs and "logprobs" not in refused:
        most = _WIDELY_ALLOWED_TOP_LOGPROBS if "top_logprobs" in refused else request.top_logprobs
        fields |= {"logprobs": True, "top_logprobs": min(most, request.top_logprobs)}
    if connection.timeout is not None:
        length = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
        fields |= {length: request.max_tokens}
        fields |= {"temperature": request.temperature, "top_p": request.top_p}
    if connection.grammar_field and request.grammar:
        body: Any = request.grammar
        for name in reversed(connection.grammar_field):
            body = {name: body}
        fields["extra_body"] = body
    dropped = refused - {"top_logprobs"}
    return {
        name: value for name, value in fields.items() if value is not None and name not in dropped
    }


def _culprit(error: openai.APIStatusError, fields: dict[str, Any]) -> str | None:
    if error.status_code not in (400, 403, 422) or failures.is_context_full(error):
        return None
    said = str(error.body or error.message)
    named = (name for name, words in _DISPENSABLE.items() if re.search(words, said, re.I))
    culprit = next((name for name in named if name in fields), None)
    if culprit is None and "logprobs" in fields and not re.search(r"model|key", said, re.I):
        culprit = "logprobs"
    about_size = re.search(rf"top.?log|\b{_WIDELY_ALLOWED_TOP_LOGPROBS}\b|max|most", said, re.I)
    if (
        culprit == "logprobs"
        and about_size
        and fields["top_logprobs"] > _WIDELY_ALLOWED_TOP_LOGPROBS
    ):
        return "top_logprobs"
    return culprit


def _call(connection: Connection, messages: Sequence[BaseMessage], fields: dict[str, Any]) -> Any:
    def invoke(**more: Any) -> Any:
        # "nostream" keeps raw steps and guide replies out of a host's token stream.
        return connection.chat.invoke(messages, {"tags": ["nostream"]}, **fields, **more)

    timeout = connection.timeout
    if timeout is None:
        return invoke()
    allowed = timeout * _DEADLINE_IN_TIMEOUTS
    deadline = time.monotonic() + allowed
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(failures.is_passing),
        stop=tenacity.stop_after_attempt(_ATTEMPTS) | tenacity.stop_before_delay(allowed),
        wait=_pause,
        reraise=True,
    )
    return retrying(lambda: invoke(timeout=max(0.1, min(timeout, deadline - time.monotonic()))))


def _pause(attempt: tenacity.RetryCallState) -> float:
    asked = failures.retry_after(attempt.outcome.exception() if attempt.outcome else None)
    return max(asked, tenacity.wait_random_exponential(0.5, min=0.1)(attempt))


def _read(message: AIMessage | str, top_logprobs: int) -> Reply:
    if isinstance(message, str):
        message = AIMessage(message)
    metadata = message.response_metadata
    logprobs = metadata.get("logprobs")
    tokens = (logprobs.get("content") if isinstance(logprobs, dict) else logprobs) or []
    entropies = token_entropies(tokens)
    counted: dict[str, Any] = dict(message.usage_metadata or {})
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    if entropies and not top_logprobs:  # The caller's model asked for them itself.
        top_logprobs = max(len(token.get("top_logprobs") or ()) for token in tokens)
    return Reply(
        text=storable(message.text),
        native_calls=[{"name": call["name"], "arguments": call["args"]} for call in calls],
        cut=(metadata.get("finish_reason") or metadata.get("stop_reason"))
        in ("length", "max_tokens"),
        tokens=[storable(token.get("token") or "") for token in tokens] if entropies else [],
        entropies=entropies,
        top_logprobs=top_logprobs if entropies else 0,
        usage=Usage(
            model_calls=1,
            input_tokens=counted.get("input_tokens", 0),
            output_tokens=counted.get("output_tokens", 0),
        ),
    )
