"""Cuts a reply into tokens to shade, and an observation into the quotes to mark."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from expseek.traces import TracedStep

FULL_SHADE_NATS = 3.0
_TAG = re.compile(r"</?(?:think|thought|tool_call|answer)>")
_PART_OF_A_CHARACTER = re.compile(r"^$|\ufffd|\\x[0-9a-f]{2}")
_LONGEST_TOKEN = 16


class Token(NamedTuple):
    text: str
    entropy: float
    shade: float
    is_tag: bool


def shaded_tokens(step: TracedStep) -> list[Token]:
    """Empty when the entropy is unknown."""
    pieces = list(zip(step.get("tokens", []), step.get("token_entropies") or [], strict=False))
    pieces = _with_whole_characters(pieces, step["text"])
    whole = "".join(text for text, _ in pieces)
    in_tag = {place for tag in _TAG.finditer(whole) for place in range(*tag.span())}
    tokens, start = [], 0
    for text, entropy in pieces:
        shade = round(0.8 * min(max(entropy, 0) / FULL_SHADE_NATS, 1), 2)
        is_tag = not in_tag.isdisjoint(range(start, start + len(text)))
        tokens.append(Token(text, entropy, shade, is_tag))
        start += len(text)
    return tokens


def with_quotes_marked(text: str, quotes: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """The text in pieces, each with whether it is one of the quotes."""
    patterns = [r"\s+".join(map(re.escape, words)) for quote in quotes if (words := quote.split())]
    pieces = re.split(f"({'|'.join(patterns)})", text) if patterns else [text]
    return ((piece, number % 2 == 1) for number, piece in enumerate(pieces))


def _with_whole_characters(pieces: list[tuple[str, float]], reply: str) -> list[tuple[str, float]]:
    """Tokens that split a character become one, with the reply's text and their highest entropy.

    From where the tokens stop spelling the reply, they are left as they are.
    """
    mended: list[tuple[str, float]] = []
    place, waiting = 0, 0
    for number, (text, entropy) in enumerate(pieces):
        if _PART_OF_A_CHARACTER.search(text) and not (text and reply.startswith(text, place)):
            waiting += 1
            continue
        found = reply.find(text, place, place + waiting * _LONGEST_TOKEN + len(text))
        if found < 0:
            return mended + pieces[number - waiting :]
        if waiting:
            highest = max(value for _, value in pieces[number - waiting : number])
            mended.append((reply[place:found], highest))
        mended.append((text, entropy))
        place, waiting = found + len(text), 0
    return mended + ([(reply[place:], max(v for _, v in pieces[-waiting:]))] if waiting else [])
