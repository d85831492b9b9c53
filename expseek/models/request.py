"""What is asked of a chat model, and what comes back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NotRequired

from langchain_core.messages import BaseMessage
from typing_extensions import TypedDict

from expseek.records import Usage


class Reply(TypedDict):
    text: str
    native_calls: list[dict[str, Any]]
    """Each has a name, and arguments that are a dict or unparsed text."""
    cut: bool
    tokens: list[str]
    entropies: list[float] | None
    logprob: NotRequired[float | None]
    """Of the whole reply."""
    top_logprobs: int
    usage: Usage


@dataclass(frozen=True)
class Request:
    messages: Sequence[BaseMessage]
    max_tokens: int
    temperature: float = 0.0
    overrides_temperature: bool = False
    """Whether a caller's own model gets it too."""
    top_p: float | None = None
    seed: int | None = None
    top_logprobs: int = 0
    grammar: str | None = None
    """In GBNF, for servers that can follow one."""
    json_schema: dict[str, Any] | None = None
    """For servers that follow no grammar, but a schema."""
    needs_images: bool = True
    """If not, a server that refuses images is asked again without them."""
    fixed_prefix: Sequence[BaseMessage] = ()
    """How the messages open in every run. It may be kept on disk, so nothing in it is a user's."""
    is_usable: Callable[[Reply], bool] | None = None
    """A reply that fails this is never replayed."""
