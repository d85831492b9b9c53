"""Asks a model for JSON of a given shape."""

import re
from collections.abc import Sequence
from functools import cache
from typing import TypeVar

import json_repair
from langchain_core.messages import HumanMessage
from langchain_core.utils.json_schema import dereference_refs
from pydantic import BaseModel, ConfigDict, ValidationError

from expseek.errors import UnreadableReplyError
from expseek.models.model import Model
from expseek.models.request import Request
from expseek.protocol.grammar import json_grammar
from expseek.protocol.parser import FENCE, without_thinking
from expseek.protocol.pictures import Picture, with_pictures

_EMBEDDED_TOKENS = 600
_HOSTED_TOKENS = 4096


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
) -> Wanted:
    """`alone` refuses a reply with any text around its JSON: for rewrites of what is stored."""
    reply = model.reply(
        Request(
            [HumanMessage(with_pictures(prompt, pictures))],
            _EMBEDDED_TOKENS if model.is_embedded else _HOSTED_TOKENS,
            grammar=_grammar(shape),
            needs_images=False,
        )
    )
    text = FENCE.sub("", without_thinking(reply["text"])).strip()
    found = re.fullmatch(r"\{.*\}", text, re.S) if alone else re.search(r"\{.*\}", text, re.S)
    if reply["cut"] or not found:
        cause = "cut short" if reply["cut"] else "not the JSON that was asked for"
        raise UnreadableReplyError(f"{model.name}: its reply was {cause}")
    try:
        return shape.model_validate(json_repair.loads(found[0]))
    except (ValidationError, RecursionError):
        raise UnreadableReplyError(f"{model.name}: its JSON had the wrong fields") from None


@cache
def _grammar(shape: type[Shape]) -> str:
    return json_grammar(dereference_refs(shape.model_json_schema()))
