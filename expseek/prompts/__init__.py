"""Prompt templates, one text file each, and the escaping of text that goes into them."""

import re
from functools import cache
from importlib.resources import files
from string import Template

from expseek.text import clip, one_line

_NAME_CHARS = 140
_OUR_TAGS = (
    "think|thought|tool_call|tool_response|answer|guidance|topics|lessons|history|page|reference"
)
# Our own tags, and chat-template markers such as <|im_start|>, which servers read as tokens.
_MARKUP = re.compile(rf"<(?=\s*/?\s*(?:{_OUR_TAGS})\b|[|｜]|(?:start|end)_of_turn>)", re.I)


@cache
def _template(name: str) -> Template:
    return Template(files(__name__).joinpath(f"{name}.txt").read_text("utf-8").strip())


def render(name: str, /, **values: object) -> str:
    """Fill the `$placeholders` of a template. Values are never read as templates."""
    return _template(name).substitute(values)


def as_text(untrusted: str) -> str:
    """Escape whatever could pose as a step, a tool result, guidance or a new chat turn."""
    return _MARKUP.sub("&lt;", untrusted)


def numbered(names: list[str]) -> list[str]:
    return [
        f"{number}. {as_text(clip(one_line(name), _NAME_CHARS))}"
        for number, name in enumerate(names, 1)
    ]
