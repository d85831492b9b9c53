"""Leaves logprobs as plain JSON. The SDK's typed objects for them cost ten times a whole step."""

import json
from dataclasses import dataclass
from typing import Any, TypeVar

import orjson
from langchain_openai.chat_models.base import BaseChatOpenAI
from openai.resources.chat import AsyncCompletions, Completions
from openai.types.chat import ChatCompletion

Chat = TypeVar("Chat")


def read_completion(body: bytes) -> dict[str, Any]:
    try:
        completion: dict[str, Any] = orjson.loads(body)
    except ValueError:  # Python servers write NaN and -Infinity.
        completion = json.loads(body.decode(errors="replace"))
    if not completion.get("choices"):
        raise ValueError("no choices")
    return completion


def with_plain_logprobs(chat: Chat) -> Chat:
    """A copy of a caller's `ChatOpenAI` that shares its connections. Other models are unchanged."""
    if not isinstance(chat, BaseChatOpenAI):
        return chat
    clients: dict[str, Any] = {}
    if isinstance(chat.client, Completions):
        clients["client"] = _Client(chat.client, _Raw(chat.client))
    if isinstance(chat.async_client, AsyncCompletions):
        clients["async_client"] = _Client(chat.async_client, _AsyncRaw(chat.async_client))
    return chat.model_copy(update=clients)


@dataclass
class _Proxy:
    inner: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "inner"), name)


@dataclass
class _Client(_Proxy):
    with_raw_response: Any


class _Raw(_Proxy):
    def create(self, **payload: Any) -> Any:
        response = self.inner.with_raw_response.create(**payload)
        return response if payload.get("stream") else _Response(response)


class _AsyncRaw(_Proxy):
    async def create(self, **payload: Any) -> Any:
        response = await self.inner.with_raw_response.create(**payload)
        return response if payload.get("stream") else _Response(response)


class _Response(_Proxy):
    def parse(self) -> Any:
        """All else stays typed, because providers' subclasses read their own fields from it."""
        try:
            fields = read_completion(self.inner.content)
            lifted = [choice.pop("logprobs", None) for choice in fields["choices"]]
        except (ValueError, KeyError, TypeError, AttributeError):
            return self.inner.parse()
        completion = ChatCompletion.model_construct(**fields)
        for choice, logprobs in zip(completion.choices, lifted, strict=True):
            choice.logprobs = logprobs
        return completion
