"""The built-in client, which connects a role to its OpenAI-compatible endpoint."""

import time
from contextlib import nullcontext
from functools import cache
from typing import Any, NamedTuple

import httpx2
import openai
import orjson
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.tool import default_tool_parser
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field, SecretStr

from expseek.errors import InputError
from expseek.models.connection import Connection, Wrapper
from expseek.models.failures import BadReplyError
from expseek.models.logprobs import read_completion
from expseek.models.profiles import EMBEDDED_CONTEXT, SERVERS, Server, size_in_name
from expseek.settings import LOCAL, Role, Settings

_EMBEDDED_TIMEOUT = 3600
_PROBE_TIMEOUT = 2
_OPENAI = "https://api.openai.com/v1"
_ROLES = {"system": "system", "human": "user", "ai": "assistant"}


class Place(NamedTuple):
    """Where a model is served, and how the flags of its name and its address begin."""

    url: str
    key: SecretStr | None
    timeout: float
    model_prefix: str
    address_prefix: str
    starting_with: Wrapper = nullcontext

    @property
    def key_or_stand_in(self) -> SecretStr:
        return self.key or SecretStr("none")


def connect(settings: Settings, role: Role, name: str) -> Connection:
    return _connection(name, locate(settings, role, name))


def locate(settings: Settings, role: Role, name: str) -> Place:
    """A `local:` model is started."""
    prefix = "--" if name == settings.model else f"--{role}-"
    named = settings.model_fields_set & {"model", "guide_model", "judge_model", "embedding_model"}
    if settings.base_url and not named:
        raise InputError("--base-url (OPENAI_BASE_URL) is set: name one of its models with --model")
    if name.startswith(LOCAL):
        from expseek.models.embedded import embedded_server

        size = settings.size("agent" if name == settings.model else role) or size_in_name(name)
        context = settings.context_tokens or EMBEDDED_CONTEXT[size]
        server = embedded_server(name.removeprefix(LOCAL), context, f"{prefix}model")
        keeping = server.prefixes.starting_with
        return Place(server.url, server.key, _EMBEDDED_TIMEOUT, prefix, prefix, keeping)
    url, key = settings.endpoint(role)
    if url is None and key is None:
        raise InputError(
            f"{prefix}model {name} needs an endpoint: set --base-url or OPENAI_API_KEY, "
            f"or run it here with {prefix}model local:{name}"
        )
    address_prefix = "--" if url == settings.base_url else f"--{role}-"
    return Place(url or _OPENAI, key, settings.timeout, prefix, address_prefix)


@cache
def _connection(name: str, place: Place) -> Connection:
    """Cached, so that what a server refuses is learned once in a process."""
    key = place.key_or_stand_in.get_secret_value()
    client = openai.OpenAI(base_url=place.url, api_key=key, max_retries=0)
    card = {} if place.url == _OPENAI else _model_card(client, name)
    meta = card.get("meta") or {}
    return Connection(
        EndpointChat(model_name=name, client=client),
        speaks_openai=True,
        timeout=place.timeout,
        server=SERVERS.get(str(card.get("owned_by")), Server()),
        context_tokens=card.get("max_model_len") or meta.get("n_ctx"),
        parameters=meta.get("n_params"),
        model_option=f"{place.model_prefix}model",
        address_prefix=place.address_prefix,
        key=place.key,
        starting_with=place.starting_with,
    )


def _model_card(client: openai.OpenAI, name: str) -> dict[str, Any]:
    """What the server says of itself. Many say nothing, which only costs us the grammar."""
    try:
        listing = client.models.with_raw_response.list(timeout=_PROBE_TIMEOUT)
        cards = orjson.loads(listing.content)["data"]
        return dict(next((card for card in cards if card["id"] == name), cards[0]))
    except (openai.APIError, ValueError, LookupError, TypeError):
        return {}


class EndpointChat(BaseChatModel):
    """A LangChain model, so that callbacks hear it. It skips the SDK's slow typed objects."""

    model_name: str
    client: openai.OpenAI = Field(exclude=True, repr=False)

    @property
    def _llm_type(self) -> str:
        return "expseek-endpoint"

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **fields: Any,
    ) -> ChatResult:
        turns = [{"role": _ROLES[each.type], "content": each.content} for each in messages]
        # As extra fields, they skip the SDK's walk through every one.
        fields["extra_body"] = {**fields.get("extra_body", {}), "messages": turns}
        create = self.client.chat.completions.with_streaming_response.create
        with create(model=self.model_name, messages=[], **fields) as response:
            body = _read_body(response, fields["timeout"])
        try:
            message = self._message_of(read_completion(body))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BadReplyError(body.decode(errors="replace")) from error
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _message_of(self, completion: dict[str, Any]) -> AIMessage:
        if completion.get("error"):
            raise ValueError("an error in place of a reply")
        choice, usage = completion["choices"][0], completion.get("usage") or {}
        calls, garbled = default_tool_parser(choice["message"].get("tool_calls") or [])
        read, written = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
        return AIMessage(
            choice["message"].get("content") or "",
            tool_calls=calls,
            invalid_tool_calls=garbled,
            usage_metadata={
                "input_tokens": read,
                "output_tokens": written,
                "total_tokens": read + written,
            },
            response_metadata={
                "model_name": self.model_name,
                "finish_reason": choice.get("finish_reason"),
                "logprobs": choice.get("logprobs"),
            },
        )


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
