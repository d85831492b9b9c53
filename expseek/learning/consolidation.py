"""Folds new experiences and skills into the stored ones: merges what is alike, and prunes."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
from pydantic import Field

from expseek.guidance.briefing import EXPERIENCE_WORDS
from expseek.knowledge import Experience, KnowledgeBase, Skill, Source
from expseek.learning.leaks import Lesson
from expseek.learning.study import Study, is_ours, joined_sources
from expseek.prompts import as_text
from expseek.protocol.structured import Shape
from expseek.text import clip, count_words, first_words, one_line, terms

Shortlist = Callable[[dict[str, float], int], tuple[list[str], list[str]]]
"""From each id's rate of success, worst first, and how many must go: the ids that go for certain,
and those that the model picks from."""

_SAME_LESSON = 0.70
_MOST_OFFERED_FOR_PRUNING = 60

_SKILL_WORDS = 1000
_LEAST_KEPT_SHARE = 0.25

_LEAST_KINSHIP = 0.4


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


def consolidate_experiences(
    study: Study, added: list[Experience], modified: list[Experience], shortlist: Shortlist
) -> None:
    stored = {e.id: e for e in study.stored.experiences("advice")}
    library, added = dict(stored), list(added)
    for entry in modified:
        if library[entry.id] is stored[entry.id]:
            library[entry.id] = entry
            study.count("experiences modified")
        else:  # A second rewrite of one entry in a batch is merged like any new lesson.
            added.append(Experience.model_validate(entry.model_dump(exclude={"id"})))
    new = _without_repeats(library, added)
    ours = [entry for entry in library.values() if is_ours(entry) and entry.id not in new]
    groups = _similar_groups(study.knowledge, ours, [library.pop(id) for id in new], _SAME_LESSON)
    merges = study.bench.each("merges", lambda group: _merge(study, group), groups)
    held = study.hold_back([merged for merged, _ in filter(None, merges)])
    for group, merge in zip(groups, merges, strict=True):
        if merge and merge[0].text not in held:
            merged, same = merge
            study.count("experiences merged", len(same) - 1)
            merged = merged.model_copy(update={"id": same[0].id})
            group = [merged, *(entry for entry in group if entry not in same)]
        library |= {entry.id: entry for entry in group}
    for id in _surplus(study, [entry for entry in library.values() if is_ours(entry)], shortlist):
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


def _surplus(study: Study, ours: list[Experience], shortlist: Shortlist) -> list[str]:
    """The model picks from the shortlist; outcomes alone settle the rest."""
    excess = len(ours) - study.bench.settings.max_experiences
    if excess <= 0:
        return []
    outcomes = study.outcomes([entry.id for entry in ours])

    def worth(entry: Experience) -> tuple[float, int]:
        outcome = outcomes[entry.id]
        return (outcome.right + 1) / (outcome.right + outcome.wrong + 2), len(entry.sources)

    ranked = {entry.id: entry for entry in sorted(ours, key=worth)}
    certain, offered = shortlist({id: worth(entry)[0] for id, entry in ranked.items()}, excess)
    reply = None
    if len(offered) > excess:
        tips = _listed([ranked[id] for id in offered], study.history(offered))
        reply = study.ask(_Pruning, "learn_prune", tips=tips, count=excess)
    picked = [id for number, id in enumerate(offered, 1) if reply and number in reply.delete]
    study.count("experiences pruned", excess)
    return list(dict.fromkeys([*certain, *picked, *ranked]))[:excess]


def shortlist_worst(rates: dict[str, float], excess: int) -> tuple[list[str], list[str]]:
    at_risk = list(rates.values())[excess - 1]  # Nothing with a better record goes before these.
    offered = [id for id, rate in rates.items() if rate <= at_risk]
    return [id for id in offered if rates[id] < at_risk], offered[:_MOST_OFFERED_FOR_PRUNING]


def shortlist_all(rates: dict[str, float], _excess: int) -> tuple[list[str], list[str]]:
    return [], list(rates)


def _listed(entries: list[Experience], notes: dict[str, str] | None = None) -> str:
    lines = [
        f"{number}. {one_line(entry.text)}" + (f" ({notes[entry.id]})" if notes else "")
        for number, entry in enumerate(entries, 1)
    ]
    return as_text("\n".join(lines))


class SkillDraft(Shape):
    name: str
    description: str
    steps: list[str] = Field(json_schema_extra={"maxItems": 8})
    templates: list[str] = Field([], json_schema_extra={"minItems": 0, "maxItems": 3})


def as_skill(draft: SkillDraft, sources: tuple[Source, ...]) -> Skill | None:
    steps = [one_line(step) for step in dict.fromkeys(draft.steps) if step.strip(". …")]
    if not (steps and draft.name and draft.description):
        return None
    body = "## Workflow\n\n" + "\n".join(f"{n}. {step}" for n, step in enumerate(steps, 1))
    templates = [text.replace("```", "").strip() for text in dict.fromkeys(draft.templates)]
    if blocks := [f"```\n{text}\n```" for text in templates if text.strip(". …")]:
        body += "\n\n## Tool templates\n\n" + "\n\n".join(blocks)
    return Skill(
        name=first_words(one_line(draft.name), 8),
        description=clip(one_line(draft.description), 500),
        body=body,
        origin="learned",
        sources=sources,
    )


def consolidate_skills(study: Study, fragments: list[Skill], least_cosine: float) -> None:
    """A fragment joins the nearest learned skill, or starts one if none is within the cosine."""
    ours = [e for e in study.stored.entries("skill") if isinstance(e, Skill) and is_ours(e)]
    groups = _similar_groups(study.knowledge, ours, fragments, least_cosine)
    stored = {skill.id: skill for skill in ours}
    folded = study.bench.each("skills", lambda group: _fold(study, group), groups)
    known = {skill.text for group in groups for skill in group}
    held = study.hold_back([skill for skill in folded if skill and skill.text not in known])
    outcomes = (
        _in_place_of(group, skill) if skill and skill.text not in held else _apart(study, group)
        for group, skill in zip(groups, folded, strict=True)
    )
    for skill in chain.from_iterable(outcomes):
        if skill.id in stored:
            if skill.text != (before := stored[skill.id]).text:
                version = int(before.version) + 1 if before.version.isdigit() else 2
                skill = skill.model_copy(update={"version": str(version)})
                study.count("skills revised")
            study.harvest.put.append(skill)
        elif not study.stored.get(skill.id):
            study.count("skills")
            study.harvest.put.append(skill)


def _fold(study: Study, group: list[Skill]) -> Skill | None:
    """One skill that says what the group does, within the limit on words."""
    skill: Skill | None = group[0]
    if len(distinct := _distinct(group)) > 1:
        skill = _rewrite(study, "learn_skill_merge", distinct)
    if skill and count_words(skill.text) > _SKILL_WORDS:
        skill = _rewrite(study, "learn_skill_compress", [skill])
    if skill and count_words(skill.text) <= _SKILL_WORDS:
        return skill.model_copy(update={"sources": joined_sources(*group)})
    return None


def _in_place_of(group: list[Skill], skill: Skill) -> list[Skill]:
    """Only the leader can be a stored skill, and so have files."""
    kept = {name: getattr(group[0], name) for name in ("id", *Skill.attachments)}
    return [skill.model_copy(update=kept)]


def _apart(study: Study, group: list[Skill]) -> list[Skill]:
    study.count("skill rewrites refused")
    return [each for each in _distinct(group) if count_words(each.text) <= _SKILL_WORDS]


def _distinct(skills: list[Skill]) -> list[Skill]:
    first: dict[tuple[str, ...], Skill] = {}
    return [skill for skill in skills if first.setdefault(tuple(terms(skill.text)), skill) is skill]


def _rewrite(study: Study, template: str, skills: list[Skill]) -> Skill | None:
    texts = as_text("\n\n---\n\n".join(skill.text for skill in skills))
    reply = study.ask(SkillDraft, template, alone=True, skills=texts, words=_SKILL_WORDS * 3 // 4)
    skill = as_skill(reply, ()) if reply else None
    least_words = _LEAST_KEPT_SHARE * min(count_words(skills[0].text), _SKILL_WORDS)
    if skill and count_words(skill.text) >= least_words:
        return skill if resembles(study.knowledge, skill, skills[0]) else None
    return None


def _similar_groups(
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
