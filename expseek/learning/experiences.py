"""Keeps the experience library small: merges what is the same, and prunes what is over the cap."""

from pydantic import Field

from expseek.guidance.recall import EXPERIENCE_WORDS
from expseek.knowledge import Experience
from expseek.learning.grouping import resembles, similar_groups
from expseek.learning.lessons import Study, is_ours, joined_sources
from expseek.prompts import as_text
from expseek.protocol.structured import Shape
from expseek.text import count_words, first_words, one_line, terms

_SAME_LESSON = 0.70
_MOST_OFFERED_FOR_PRUNING = 60


class _Merge(Shape):
    same: list[int] = Field(json_schema_extra={"minItems": 0})
    condition: str = ""
    action: str = ""


class _Pruning(Shape):
    delete: list[int]


def as_experience(condition: str, action: str) -> Experience | None:
    """Within the word limit, by dropping whole sentences; None if that cannot be done."""
    condition, action = one_line(condition), one_line(action)
    short = first_words(action, max(0, EXPERIENCE_WORDS - count_words(condition)))
    if not short.strip(". …") or (short != action and short[-1] not in ".!?。！？"):
        return None
    return Experience(condition=condition, action=short, origin="learned")


def consolidate(study: Study, added: list[Experience], modified: list[Experience]) -> None:
    stored = {e.id: e for e in study.stored.entries("experience") if isinstance(e, Experience)}
    library, added = dict(stored), list(added)
    for entry in modified:
        if library[entry.id] is stored[entry.id]:
            library[entry.id] = entry
            study.count("experiences modified")
        else:  # A second rewrite of one entry in a batch is merged like any new lesson.
            added.append(Experience.model_validate(entry.model_dump(exclude={"id"})))
    new = _without_repeats(library, added)
    ours = [entry for entry in library.values() if is_ours(entry) and entry.id not in new]
    groups = similar_groups(study.knowledge, ours, [library.pop(id) for id in new], _SAME_LESSON)
    merges = study.bench.each("merges", lambda group: _merge(study, group), groups)
    held = study.hold_back([merged for merged, _ in filter(None, merges)])
    for group, merge in zip(groups, merges, strict=True):
        if merge and merge[0].text not in held:
            merged, same = merge
            study.count("experiences merged", len(same) - 1)
            merged = merged.model_copy(update={"id": same[0].id})
            group = [merged, *(entry for entry in group if entry not in same)]
        library |= {entry.id: entry for entry in group}
    for id in _surplus(study, [entry for entry in library.values() if is_ours(entry)]):
        del library[id]
    study.count("experiences", len(library.keys() - stored.keys()))
    study.harvest.put += [entry for id, entry in library.items() if entry != stored.get(id)]
    study.harvest.remove += stored.keys() - library.keys()


def _without_repeats(library: dict[str, Experience], added: list[Experience]) -> list[str]:
    """Adds to the library what it does not say already, word for word. Returns the new ids."""
    by_words = {tuple(terms(entry.text)): id for id, entry in library.items()}
    new = []
    for entry in added:
        id = by_words.setdefault(tuple(terms(entry.text)), entry.id)
        if id not in library:
            library[id] = entry
            new.append(id)
        elif is_ours(same := library[id]):
            library[id] = same.model_copy(update={"sources": joined_sources(same, entry)})
    return new


def _merge(study: Study, group: list[Experience]) -> tuple[Experience, list[Experience]] | None:
    """One wording, and the entries that it stands for. The embedder only proposes the group."""
    if len(group) == 1:
        return None
    reply = study.ask(
        _Merge, "learn_merge", alone=True, tips=_listed(group), words=EXPERIENCE_WORDS
    )
    same = [entry for number, entry in enumerate(group, 1) if reply and number in reply.same]
    merged = as_experience(reply.condition, reply.action) if reply and len(same) > 1 else None
    if merged is None or not resembles(study.knowledge, merged, same[0]):
        return None
    return merged.model_copy(update={"sources": joined_sources(*same)}), same


def _surplus(study: Study, ours: list[Experience]) -> list[str]:
    """The model picks among the entries whose runs went worst; outcomes alone settle the rest."""
    excess = len(ours) - study.bench.settings.max_experiences
    if excess <= 0:
        return []
    outcomes = study.outcomes([entry.id for entry in ours])

    def worth(entry: Experience) -> tuple[float, int]:
        outcome = outcomes[entry.id]
        return (outcome.right + 1) / (outcome.right + outcome.wrong + 2), len(entry.sources)

    ranked = sorted(ours, key=worth)
    at_risk = worth(ranked[excess - 1])[0]  # Nothing with a better record goes before these.
    offered = [entry for entry in ranked if study.as_published or worth(entry)[0] <= at_risk]
    offered = offered if study.as_published else offered[:_MOST_OFFERED_FOR_PRUNING]
    certain = [] if study.as_published else [e.id for e in ranked if worth(e)[0] < at_risk]
    reply = None
    if len(offered) > excess:
        history = study.history([entry.id for entry in offered])
        reply = study.ask(_Pruning, "learn_prune", tips=_listed(offered, history), count=excess)
    picked = [e.id for number, e in enumerate(offered, 1) if reply and number in reply.delete]
    study.count("experiences pruned", excess)
    return list(dict.fromkeys([*certain, *picked, *(entry.id for entry in ranked)]))[:excess]


def _listed(entries: list[Experience], notes: dict[str, str] | None = None) -> str:
    lines = [
        f"{number}. {one_line(entry.text)}" + (f" ({notes[entry.id]})" if notes else "")
        for number, entry in enumerate(entries, 1)
    ]
    return as_text("\n".join(lines))
