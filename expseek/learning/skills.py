"""Folds skill fragments into the nearest learned skill, or starts a new one where tasks differ."""

from itertools import chain

from pydantic import Field

from expseek.knowledge import Skill, Source
from expseek.learning.grouping import resembles, similar_groups
from expseek.learning.lessons import Study, is_ours, joined_sources
from expseek.prompts import as_text
from expseek.protocol.structured import Shape
from expseek.text import clip, count_words, first_words, one_line, terms

SKILL_WORDS = 1000
_SAME_KIND_OF_TASK = 0.6
_LEAST_KEPT_SHARE = 0.25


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


def consolidate(study: Study, fragments: list[Skill]) -> None:
    ours = [e for e in study.stored.entries("skill") if isinstance(e, Skill) and is_ours(e)]
    least_cosine = -1.0 if study.as_published else _SAME_KIND_OF_TASK  # The paper keeps one skill.
    groups = similar_groups(study.knowledge, ours, fragments, least_cosine)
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
    if skill and count_words(skill.text) > SKILL_WORDS:
        skill = _rewrite(study, "learn_skill_compress", [skill])
    if skill and count_words(skill.text) <= SKILL_WORDS:
        return skill.model_copy(update={"sources": joined_sources(*group)})
    return None


def _in_place_of(group: list[Skill], skill: Skill) -> list[Skill]:
    """Only the leader can be a stored skill, and so have files."""
    kept = {name: getattr(group[0], name) for name in ("id", *Skill.attachments)}
    return [skill.model_copy(update=kept)]


def _apart(study: Study, group: list[Skill]) -> list[Skill]:
    study.count("skill rewrites refused")
    return [each for each in _distinct(group) if count_words(each.text) <= SKILL_WORDS]


def _distinct(skills: list[Skill]) -> list[Skill]:
    first: dict[tuple[str, ...], Skill] = {}
    return [skill for skill in skills if first.setdefault(tuple(terms(skill.text)), skill) is skill]


def _rewrite(study: Study, template: str, skills: list[Skill]) -> Skill | None:
    texts = as_text("\n\n---\n\n".join(skill.text for skill in skills))
    reply = study.ask(SkillDraft, template, alone=True, skills=texts, words=SKILL_WORDS * 3 // 4)
    skill = as_skill(reply, ()) if reply else None
    least_words = _LEAST_KEPT_SHARE * min(count_words(skills[0].text), SKILL_WORDS)
    if skill and count_words(skill.text) >= least_words:
        return skill if resembles(study.knowledge, skill, skills[0]) else None
    return None
