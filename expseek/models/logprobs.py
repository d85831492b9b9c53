"""Reads a reply's logprobs. Thousands come with each step, so only what is needed is built."""

import json
from typing import Any

import msgspec
import orjson


class Alternative(msgspec.Struct, gc=False):
    logprob: float | None = None


class Token(Alternative, gc=False):
    token: str | None = None
    top_logprobs: list[Alternative | None] | None = None

    @property
    def alternatives(self) -> list[float | None]:
        return [each.logprob if each else None for each in self.top_logprobs or ()]


class _Logprobs(msgspec.Struct):
    content: list[Token]


class _Choice(msgspec.Struct):
    logprobs: msgspec.Raw = msgspec.Raw(b"null")


class _Completion(msgspec.Struct):
    choices: list[_Choice]


_EITHER_FORM: Any = _Logprobs | list[Token]
_UNREAD = "as_json"  # Beside an empty `content`, since a host's callbacks expect the usual shape.


def read_completion(body: bytes) -> dict[str, Any]:
    """A chat completion, whose logprobs may be left as JSON text for `read_tokens`."""
    try:
        completion = _around_logprobs(body)
    except (ValueError, IndexError):  # Python servers write NaN and -Infinity.
        completion = json.loads(body.decode(errors="replace"))
    if not completion.get("choices"):
        raise ValueError("no choices")
    return completion


def _around_logprobs(body: bytes) -> dict[str, Any]:
    unread = bytes(msgspec.json.decode(body, type=_Completion).choices[0].logprobs)
    if b'"logprob"' not in unread:  # With these bare quotes it cannot also be part of a string.
        return dict(orjson.loads(body))
    completion: dict[str, Any] = orjson.loads(body.replace(unread, b"null", 1))
    completion["choices"][0]["logprobs"] = {"content": [], _UNREAD: unread.decode(errors="replace")}
    return completion


def read_tokens(logprobs: Any) -> list[Token]:
    """From a message's metadata. Malformed logprobs are as good as none."""
    unread = logprobs.get(_UNREAD) if isinstance(logprobs, dict) else None
    read: Any = msgspec.json.decode if unread else msgspec.convert
    try:
        found = read(unread or logprobs, type=_EITHER_FORM, strict=False)
    except ValueError:
        return []
    return found.content if isinstance(found, _Logprobs) else list(found)
