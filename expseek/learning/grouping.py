"""Finds which new lessons may be the same as stored ones, or as each other."""

from collections.abc import Sequence

import numpy as np

from expseek.knowledge import KnowledgeBase
from expseek.learning.leaks import Lesson

_LEAST_KINSHIP = 0.4


def similar_groups(
    knowledge: KnowledgeBase, stored: Sequence[Lesson], new: Sequence[Lesson], least_cosine: float
) -> list[list[Lesson]]:
    """Each new lesson joins the nearest group's leader, or leads its own. Stored ones only lead."""
    if not new:
        return []
    vectors = knowledge.embed(entry.text for entry in [*stored, *new])
    groups = {place: [entry] for place, entry in enumerate(stored)}
    for place, entry in enumerate(new, len(stored)):
        leaders = list(groups)
        cosines = vectors[leaders] @ vectors[place]
        if leaders and cosines.max() > least_cosine:
            groups[leaders[int(cosines.argmax())]].append(entry)
        else:
            groups[place] = [entry]
    return [group for place, group in groups.items() if place >= len(stored) or len(group) > 1]


def resembles(knowledge: KnowledgeBase, rewritten: Lesson, original: Lesson) -> bool:
    """A rewrite about something else is a refusal or an apology that came in the right form."""
    first, second = knowledge.embed([rewritten.text, original.text])
    return bool(np.dot(first, second) >= _LEAST_KINSHIP)
