"""Files new triplets under topics: by clustering, or by the paper's successive labelling."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from expseek.knowledge import Triplet
from expseek.learning.study import Study, is_ours, joined_sources
from expseek.prompts import as_text, numbered
from expseek.protocol.structured import Shape
from expseek.settings import STEP_KINDS, StepKind
from expseek.text import clip, first_words, one_line

Key = TypeVar("Key")
LabelTopics = Callable[[Study, StepKind, list[Triplet]], list[tuple[Triplet, str]]]
"""Gives each new triplet of a bank its topic."""

_BATCH = 20
_SAME_TOPIC = 0.65
_RELATED = 0.35
_EXAMPLES = 5
_NAME_WORDS = 8
_ALL = 1_000_000


class _Label(Shape):
    number: int
    topic: str


class _Labels(Shape):
    labels: list[_Label]


class _Rewording(Shape):
    old: str
    new: str


class _Labelling(_Labels):
    reworded: list[_Rewording] = []  # noqa: RUF012  Pydantic copies it.


@dataclass
class _Topic:
    name: str | None
    """None until a new topic is named."""
    direction: np.ndarray
    members: list[Triplet]


def file_triplets(study: Study, triplets: list[Triplet], label: LabelTopics) -> None:
    filed: dict[str, Triplet] = {}
    for kind in STEP_KINDS:
        ours = [triplet for triplet in triplets if triplet.kind == kind]
        for triplet, topic in label(study, kind, ours) if ours else []:
            fields = triplet.model_dump(exclude={"id"}) | {"topic": topic}
            new = Triplet.model_validate(fields)
            same = filed.get(new.id) or study.stored.get(new.id)
            if same is None:
                study.count(f"{kind} triplets")
                filed[new.id] = new
            elif isinstance(same, Triplet) and is_ours(same):
                filed[new.id] = same.model_copy(update={"sources": joined_sources(same, new)})
    study.harvest.put += filed.values()


def _own_topics(study: Study, kind: StepKind) -> dict[str, list[Triplet]]:
    examples = {
        name: [t for t in study.stored.triplets(kind, name, _EXAMPLES) if t.origin != "starter"]
        for name in study.stored.topics(kind)
    }
    return {name: found for name, found in examples.items() if found}


def label_by_clustering(
    study: Study, kind: StepKind, new: list[Triplet]
) -> list[tuple[Triplet, str]]:
    """Joins the nearest topics while they are alike, or are related and too many to be topics."""

    def vectors(triplets: list[Triplet]) -> np.ndarray:
        return study.knowledge.embed(f"{each.topic}. {each.mistake}" for each in triplets)

    stored = _own_topics(study, kind)
    rows = iter(vectors([each for found in stored.values() for each in found]))
    topics = [_Topic(name, sum(next(rows) for _ in found), []) for name, found in stored.items()]  # type: ignore[arg-type]
    topics += [_Topic(None, row, [each]) for each, row in zip(new, vectors(new), strict=True)]
    size = len(new) + study.stored.count(kind) - len(study.stored.starters(kind))
    most = math.ceil(1.5 * math.sqrt(size))
    while len(topics) > max(1, len(stored)):
        units = np.stack([topic.direction / np.linalg.norm(topic.direction) for topic in topics])
        cosines = units @ units.T
        cosines[np.tril_indices(len(topics))] = cosines[:, : len(stored)] = -np.inf
        first, second = np.unravel_index(cosines.argmax(), cosines.shape)
        if cosines[first, second] < (_SAME_TOPIC if len(topics) <= most else _RELATED):
            break
        absorbed = topics.pop(second)
        topics[first].members += absorbed.members
        topics[first].direction = topics[first].direction + absorbed.direction
    for topic in topics[len(stored) :]:
        topic.name = topic.members[(vectors(topic.members) @ topic.direction).argmax()].topic
    _name(
        study,
        [topic for topic in topics[len(stored) :] if len({m.topic for m in topic.members}) > 1],
    )
    return [(member, topic.name or member.topic) for topic in topics for member in topic.members]


def _name(study: Study, topics: list[_Topic]) -> None:
    """A topic keeps the label of its most central triplet unless the model finds a wider one."""
    for start in range(0, len(topics), _BATCH):
        batch = topics[start : start + _BATCH]
        labels = [list(dict.fromkeys(each.topic for each in topic.members)) for topic in batch]
        groups = [f"{n}. {'; '.join(found[:_EXAMPLES])}" for n, found in enumerate(labels, 1)]
        reply = study.ask(_Labels, "learn_topic_names", groups=as_text("\n".join(groups)))
        for place, name in _names(study, reply, len(batch)).items():
            batch[place].name = name


def label_in_batches(study: Study, kind: StepKind, new: list[Triplet]) -> list[tuple[Triplet, str]]:
    names = {name: name for name in _own_topics(study, kind)}  # As first written, and as now.
    stored, labelled = list(names), []
    for start in range(0, len(new), _BATCH):
        batch = new[start : start + _BATCH]
        mistakes = [f"{n}. {clip(each.mistake, 400)}" for n, each in enumerate(batch, 1)]
        reply = study.ask(
            _Labelling,
            "learn_topics",
            topics="\n".join(numbered(list(dict.fromkeys(names.values())))) or "(none yet)",
            mistakes=as_text("\n".join(mistakes)),
        )
        reworded = (
            {each.old: _short(each.new) for each in reply.reworded if each.new} if reply else {}
        )
        reworded = _undoubted(study, reworded)
        chosen = _names(study, reply, len(batch))
        for place, triplet in enumerate(batch):
            name = chosen.get(place, triplet.topic)
            names.setdefault(name, name)
            labelled.append((triplet, name))
        names = {first: reworded.get(now, now) for first, now in names.items()}
    for name in stored:
        moved = study.stored.triplets(kind, name, _ALL) if names[name] != name else []
        study.harvest.put += [
            t.model_copy(update={"topic": names[name]}) for t in moved if is_ours(t)
        ]
    return [(triplet, names[name]) for triplet, name in labelled]


def _names(study: Study, reply: _Labels | None, count: int) -> dict[int, str]:
    labels = reply.labels if reply else []
    names = {
        label.number - 1: _short(label.topic)
        for label in labels
        if 0 < label.number <= count and label.topic.strip(". ") and ";" not in label.topic
    }
    return _undoubted(study, names)


def _undoubted(study: Study, names: dict[Key, str]) -> dict[Key, str]:
    """A topic is part of its lessons. One whose new name is doubted keeps the old one."""
    doubted = study.doubted(map(_as_advice, names.values()))
    return {key: name for key, name in names.items() if _as_advice(name) not in doubted}


def _as_advice(topic: str) -> str:
    return f"Avoid this kind of mistake: {topic}"


def _short(name: str) -> str:
    return first_words(one_line(name), _NAME_WORDS)
