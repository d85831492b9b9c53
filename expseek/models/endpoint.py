"""Connects a role (agent, guide or judge) to its OpenAI-compatible endpoint."""

import time
from functools import cache
from typing import Any

import httpx2
import openai
import orjson
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatResult
from langchain_openai.chat_models.base import BaseChatOpenAI
from pydantic import SecretStr

from expseek.errors import InputError
from expseek.models.connection import Connection
from expseek.models.failures import BadReplyError
from expseek.models.logprobs import read_completion
from expseek.settings import LOCAL, Role, Settings

_EMBEDDED_CONTEXT = 8192
_EMBEDDED_TIMEOUT = 3600
_PROBE_TIMEOUT = 2
_OPENAI = "https://api.openai.com/v1"
_ROLES = {"system": "system", "human": "user", "ai": "assistant"}
_GRAMMAR_FIELDS = {
    "llamacpp": ("grammar",),
    "vllm": ("structured_outputs", "grammar"),
    "sglang": ("ebnf",),
}


class _Endpoint(BaseChatOpenAI):
    """Skips the SDK's typed objects, which take 25 times as long to build for logprobs."""

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        payload = self._get_request_payload([], stop=stop, **kwargs)
        # Our messages are plain, so they skip both libraries' slow walks through every one.
        turns = [{"role": _ROLES[each.type], "content": each.content} for each in messages]
        payload["extra_body"] = {**payload.get("extra_body", {}), "messages": turns}
        with self.client.with_streaming_response.create(**payload) as response:
            body = _read_body(response, payload["timeout"])
        try:
            return self._create_chat_result(read_completion(body))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BadReplyError(body.decode(errors="replace")) from error


def _read_body(response: openai.APIResponse[Any], seconds: float) -> bytes:
    """The client's timeout is for each read, which a dripping reply never reaches."""
    deadline, chunks = time.monotonic() + seconds, []
    try:
        for chunk in response.iter_bytes():
            chunks.append(chunk)
            if time.monotonic() > deadline:
                raise TimeoutError
    except httpx2.TimeoutException as error:
        raise TimeoutError from error
    except httpx2.HTTPError as error:
        raise BadReplyError("the connection was cut") from error
    return b"".join(chunks)


def connect(settings: Settings, role: Role, name: str) -> Connection:
    prefix = "--" if name == settings.model else f"--{role}-"
    named = settings.model_fields_set & {"model", "guide_model", "judge_model", "embedding_model"}
    if settings.base_url and not named:
        raise InputError("--base-url (OPENAI_BASE_URL) is set: name one of its models with --model")
    if name.startswith(LOCAL):
        from expseek.models.embedded import embedded_server

        context = settings.context_tokens or _EMBEDDED_CONTEXT
        server = embedded_server(name.removeprefix(LOCAL), context, f"{prefix}model")
        connection = _connection(name, server.url, server.key, _EMBEDDED_TIMEOUT, prefix, prefix)
        connection.starting_with = server.prefixes.starting_with
        return connection
    url, key = settings.endpoint(role)
    address_prefix = "--" if url == settings.base_url else f"--{role}-"
    if url is None and key is None:
        raise InputError(
            f"{prefix}model {name} needs an endpoint: set --base-url or OPENAI_API_KEY, "
            f"or run it here with {prefix}model local:{name}"
        )
    return _connection(name, url or _OPENAI, key, settings.timeout, prefix, address_prefix)


@cache
def _connection(
    name: str, url: str, key: SecretStr | None, timeout: float, prefix: str, address_prefix: str
) -> Connection:
    """Cached, so that what a server refuses is learned once in a process."""
    chat = _Endpoint(
        model=name,
        base_url=url,
        api_key=key or SecretStr("none"),
        max_retries=0,
        use_responses_api=False,
        disable_streaming=True,
    )
    card = {} if url == _OPENAI else _model_card(chat, name)
    meta = card.get("meta") or {}
    return Connection(
        chat,
        speaks_openai=True,
        timeout=timeout,
        grammar_field=_GRAMMAR_FIELDS.get(str(card.get("owned_by"))),
        context_tokens=card.get("max_model_len") or meta.get("n_ctx"),
        parameters=meta.get("n_params"),
        model_option=f"{prefix}model",
        address_prefix=address_prefix,
        key=key,
    )


def _model_card(chat: _Endpoint, name: str) -> dict[str, Any]:
    """What the server says of itself. Many say nothing, which only costs us the grammar."""
    try:
        listing = chat.root_client.models.with_raw_response.list(timeout=_PROBE_TIMEOUT)
        cards = orjson.loads(listing.content)["data"]
        return dict(next((card for card in cards if card["id"] == name), cards[0]))
    except (openai.APIError, ValueError, LookupError, TypeError):
        return {}
