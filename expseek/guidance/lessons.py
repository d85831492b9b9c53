"""Retrieves the topics and triplets that a guide's prompt has room for."""

from expseek.knowledge import Snapshot, Triplet
from expseek.prompts import as_text
from expseek.settings import StepKind
from expseek.text import clip, one_line

Topics = dict[str, list[Triplet]]

_CANDIDATES = 40
_TOPIC_CHARS = 140


def nearest(knowledge: Snapshot, kind: StepKind, query: str, limit: int) -> list[Triplet]:
    entries = (match.entry for match in knowledge.search(query, kind, limit))
    return [entry for entry in entries if isinstance(entry, Triplet)]


def shortlist(knowledge: Snapshot, kind: StepKind, query: str, size: int) -> Topics:
    """The nearest topics, each with its nearest triplet.

    Starters are general, and so near to everything. They cannot take every place of several.
    """
    topics: Topics = {}
    found = nearest(knowledge, kind, query, _CANDIDATES)
    own = [triplet for triplet in found if triplet.origin != "starter"][: int(size > 1)]
    for triplet in [*own, *found]:
        if len(topics) < size:
            topics.setdefault(triplet.topic, [triplet])
    return topics


def numbered(names: list[str]) -> list[str]:
    return [
        f"{number}. {as_text(clip(one_line(name), _TOPIC_CHARS))}"
        for number, name in enumerate(names, 1)
    ]


def describe(topics: Topics, chars_each: int, *, with_behaviour: bool) -> str:
    lines = []
    for heading, triplets in zip(numbered(list(topics)), topics.values(), strict=True):
        lines.append(heading)
        for triplet in triplets:
            parts = {"Mistake": triplet.mistake, "Advice": triplet.guidance}
            if with_behaviour:
                parts = {"Behaviour": triplet.behaviour, **parts}
            share = chars_each // len(parts)
            shown = (f"{label}: {clip(one_line(text), share)}" for label, text in parts.items())
            lines.append(as_text(" ".join(shown)))
    return "\n".join(lines)
