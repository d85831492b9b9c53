"""Leaves logprobs as plain JSON. The SDK's typed objects for them cost ten times a whole step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import orjson
from langchain_openai.chat_models.base import BaseChatOpenAI
from openai.resources.chat import AsyncCompletions, Completions
from openai.types.chat import ChatCompletion

from expseek.models.logprobs import read_completion

Chat = TypeVar("Chat")
Reader = Callable[[bytes], dict[str, Any]]


def with_plain_logprobs(chat: Chat) -> Chat:
    """A copy of a caller's `ChatOpenAI` that shares its connections. Other models are unchanged."""
    if not isinstance(chat, BaseChatOpenAI):
        return chat
    clients: dict[str, Any] = {}
    # A caller who asks for logprobs may read them too, as in a callback.
    read: Reader = orjson.loads if chat.logprobs else read_completion
    if isinstance(chat.client, Completions):
        clients["client"] = _Client(chat.client, _Raw(chat.client, read))
    if isinstance(chat.async_client, AsyncCompletions):
        clients["async_client"] = _Client(chat.async_client, _AsyncRaw(chat.async_client, read))
    return chat.model_copy(update=clients)


@dataclass
class _Proxy:
    inner: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "inner"), name)


@dataclass
class _Client(_Proxy):
    with_raw_response: Any


@dataclass
class _Reading(_Proxy):
    read: Reader


class _Raw(_Reading):
    def create(self, **payload: Any) -> Any:
        response = self.inner.with_raw_response.create(**payload)
        return response if payload.get("stream") else _Response(response, self.read)


class _AsyncRaw(_Reading):
    async def create(self, **payload: Any) -> Any:
        response = await self.inner.with_raw_response.create(**payload)
        return response if payload.get("stream") else _Response(response, self.read)


class _Response(_Reading):
    def parse(self) -> Any:
        """All else stays typed, because providers' subclasses read their own fields from it."""
        try:
            fields = self.read(self.inner.content)
            lifted = [choice.pop("logprobs", None) for choice in fields["choices"]]
        except (ValueError, KeyError, TypeError, AttributeError):
            return self.inner.parse()
        completion = ChatCompletion.model_construct(**fields)
        for choice, logprobs in zip(completion.choices, lifted, strict=True):
            choice.logprobs = logprobs
        return completion
