"""A chat model as the agent uses it: replies with their entropy, and errors in one line."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import openai
from langchain_core.messages import AIMessage

from expseek.errors import ContextFullError, InputError, RefusedPromptError, ServiceError
from expseek.models import failures, meter
from expseek.models.connection import Connection
from expseek.models.entropy import token_entropies
from expseek.models.logprobs import Token, read_tokens
from expseek.models.profiles import Profile, Size, profile_of, size_in_name, size_of
from expseek.models.request import Reply, Request
from expseek.records import Usage
from expseek.settings import LOCAL
from expseek.text import storable


class Model:
    """Connects on first use, so that building a graph starts and downloads nothing."""

    def __init__(
        self,
        name: str,
        connect: Callable[[], Connection],
        address: str | None = None,
        size: Size | None = None,
    ) -> None:
        self.name = name
        self.address = address
        self.given_size = size
        self.is_embedded = name.startswith(LOCAL)
        self._connect = connect
        self._connection: Connection | None = None
        self._lock = threading.Lock()

    @property
    def connection(self) -> Connection:
        with self._lock:
            self._connection = self._connection or self._connect()
            return self._connection

    @cached_property
    def profile(self) -> Profile:
        size = self.given_size or size_in_name(self.name) or self._size_on_server()
        return profile_of(size, is_embedded=self.is_embedded)

    def workers(self, wanted: int) -> int:
        """How many calls to make at once."""
        return 1 if self.is_embedded else wanted

    def _size_on_server(self) -> Size:
        with suppress(InputError):  # Its first call will say what is wrong.
            if parameters := self.connection.parameters:
                return size_of(parameters)
        return "large"

    def reply(self, request: Request) -> Reply:
        connection = self.connection
        try:
            reply = read_reply(*connection.send(request))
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
            kind = RefusedPromptError if failures.is_about_prompt(error) else ServiceError
            raise kind(f"{self.name}: {reason}") from (None if hidden else error)
        meter.count(reply["usage"])
        return reply


def read_reply(message: AIMessage | str, top_logprobs: int) -> Reply:
    if isinstance(message, str):
        message = AIMessage(message)
    metadata = message.response_metadata
    tokens = read_tokens(metadata.get("logprobs"))
    rows = [token.alternatives for token in tokens]
    entropies = token_entropies(rows)
    listed = max(map(len, rows)) if entropies else 0
    counted: dict[str, Any] = dict(message.usage_metadata or {})
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    return Reply(
        text=storable(message.text),
        native_calls=[{"name": call["name"], "arguments": call["args"]} for call in calls],
        cut=(metadata.get("finish_reason") or metadata.get("stop_reason"))
        in ("length", "max_tokens"),
        tokens=[storable(token.token or "") for token in tokens] if entropies else [],
        entropies=entropies,
        logprob=_logprob(tokens),
        top_logprobs=listed and (top_logprobs or listed),  # A caller's model may ask for its own.
        usage=Usage(
            model_calls=1,
            input_tokens=counted.get("input_tokens", 0),
            output_tokens=counted.get("output_tokens", 0),
        ),
    )


def _logprob(tokens: list[Token]) -> float | None:
    total = sum(math.nan if token.logprob is None else token.logprob for token in tokens)
    return total if tokens and -math.inf < total <= 0 else None
