"""Asks a model for JSON of a given shape."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

import json_repair
from langchain_core.messages import HumanMessage
from langchain_core.utils.json_schema import dereference_refs
from pydantic import BaseModel, ConfigDict, ValidationError

from expseek.errors import UnreadableReplyError
from expseek.models.model import Model
from expseek.models.request import Reply, Request
from expseek.protocol.grammar import json_grammar
from expseek.protocol.parser import FENCE, without_thinking
from expseek.protocol.pictures import Picture, with_pictures


class Shape(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=True)


Wanted = TypeVar("Wanted", bound=Shape)


def ask_for(
    shape: type[Wanted],
    model: Model,
    prompt: str,
    pictures: Sequence[Picture] = (),
    *,
    alone: bool = False,
    retry: bool = False,
) -> Wanted:
    """`alone` refuses text after the JSON. With `retry`, a bad reply is not replayed on a rerun."""

    def is_usable(reply: Reply) -> bool:
        return isinstance(_read(shape, reply, alone), shape)

    request = Request(
        [HumanMessage(with_pictures(prompt, pictures))],
        model.profile.json_tokens,
        grammar=json_grammar(_schema(shape)),
        json_schema=_schema(shape),
        needs_images=False,
        is_usable=is_usable if retry else None,
    )
    wanted = _read(shape, model.reply(request), alone)
    if isinstance(wanted, str):
        raise UnreadableReplyError(f"{model.name}: its reply {wanted}")
    return wanted


def _read(shape: type[Wanted], reply: Reply, alone: bool) -> Wanted | str:
    """The value, or what is wrong with the reply."""
    text = FENCE.sub("", without_thinking(reply["text"])).strip()
    start, end = text.find("{"), text.rfind("}") + 1
    if reply["cut"]:
        return "was cut short"
    if not 0 <= start < end or (alone and text[end:]):
        return "was not the JSON that was asked for"
    try:
        return shape.model_validate(json_repair.loads(text[start:end]))
    except (ValidationError, RecursionError):
        return "had the wrong fields"


@cache
def _schema(shape: type[Shape]) -> dict[str, Any]:
    schema = dereference_refs(shape.model_json_schema())
    return {key: value for key, value in schema.items() if key != "$defs"}
