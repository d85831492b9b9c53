"""What differs between models and between servers, as data."""

import re
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, Literal

Size = Literal["tiny", "small", "large"]

_SIZE_IN_NAME = re.compile(r"[-_:](?:(\d+(?:\.\d+)?)b|(\d{2,3})m)(?![a-z\d])", re.I)
_TINY_BELOW, _SMALL_BELOW = 3e9, 6.5e9


@dataclass(frozen=True)
class Profile:
    """How to use a model. The defaults suit a large one, and None leaves it to the settings."""

    size: Size = "large"
    json_tokens: int = 4096

    # As the agent
    temperature: float = 0.2
    step_tokens: int | None = None
    observation_chars: int | None = None
    is_briefed: bool = True
    is_coached: bool = False
    """It is shown worked examples, and hears the question again after each result."""
    always_has_image_tools: bool = True

    # As the guide
    advisor: Literal["written", "second-reading"] = "written"
    advises_beside_examples: bool = True
    guidance_tokens: int | None = None
    topics: int = 8
    triplet_chars: int = 520
    history_chars: int = 3900
    digest_shrink: int = 1
    """By how many times the runs that it learns from are shortened."""

    # As the writer of a briefing
    splits_tasks: bool = True
    experiences: int | None = None
    skill_words: int = 400
    skill_parts: int | None = None
    passage_chars: int = 2400


_BY_SIZE: dict[Size, Profile] = {
    "large": Profile(),
    "small": Profile("small", is_coached=True, advises_beside_examples=False),
    # It answers better from less text, its advice is noise, and it answers a task it should split.
    "tiny": Profile(
        "tiny",
        temperature=0.0,
        observation_chars=500,
        is_briefed=False,
        is_coached=True,
        advisor="second-reading",
        advises_beside_examples=False,
        splits_tasks=False,
    ),
}
# A model that was picked to run on a CPU reads about 150 characters a second, and does not think.
_LESS_TEXT: dict[str, Any] = {
    "json_tokens": 600,
    "always_has_image_tools": False,
    "guidance_tokens": 80,
    "topics": 4,
    "triplet_chars": 260,
    "history_chars": 2000,
    "digest_shrink": 5,
    "experiences": 3,
    "skill_words": 80,
    "skill_parts": 3,
    "passage_chars": 600,
}
_WHEN_EMBEDDED: dict[Size, dict[str, Any]] = {
    "large": {},
    "small": {**_LESS_TEXT, "observation_chars": 1000},
    "tiny": {**_LESS_TEXT, "step_tokens": 256},  # Once it repeats itself, it goes on until cut off.
}
EMBEDDED_CONTEXT: dict[Size | None, int] = {
    "large": 32_768,
    "small": 8192,
    "tiny": 8192,
    None: 8192,
}


@dataclass(frozen=True)
class Server:
    grammar_field: tuple[str, ...] = ()
    """Where in a request it takes a grammar."""


SERVERS = {
    "llamacpp": Server(grammar_field=("grammar",)),
    "vllm": Server(grammar_field=("structured_outputs", "grammar")),
    "sglang": Server(grammar_field=("ebnf",)),
}
"""By the `owned_by` that each gives its models."""


def profile_of(size: Size, *, is_embedded: bool) -> Profile:
    return replace(_BY_SIZE[size], **(_WHEN_EMBEDDED[size] if is_embedded else {}))


def size_of(parameters: float) -> Size:
    return "tiny" if parameters < _TINY_BELOW else "small" if parameters < _SMALL_BELOW else "large"


def size_in_name(name: str) -> Size | None:
    if not (found := _SIZE_IN_NAME.search(PurePath(name).name)):
        return None
    billions, millions = found.groups()
    return size_of(float(billions) * 1e9 if billions else float(millions) * 1e6)
