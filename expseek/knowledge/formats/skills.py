"""SKILL.md, as Agent Skills and XSkill write it: YAML front matter, then Markdown."""

import re
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path

import yaml
from anyascii import anyascii

from expseek.errors import InputError
from expseek.knowledge.formats.files import naming, parse_fields, read_text
from expseek.knowledge.records import Skill
from expseek.text import clip

FILE = "SKILL.md"
_NAME_CHARS = 56  # Of the 64 allowed, leaving room for a number.
_DESCRIPTION_CHARS = 1024
# What the format has no room for goes under `metadata`.
_FULL_NAME = "expseek-name"
_FULL_DESCRIPTION = "expseek-description"
_PARTS = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)


def find_skills(folder: Path) -> list[Path]:
    """The folder's own skill, and those of the folders in it and in its `skills`."""
    places = ("", "*/", "skills/*/")
    files = (file for place in places for file in folder.glob(f"{place}[Ss][Kk][Ii][Ll][Ll].md"))
    return sorted(files)


def read_skill(file: Path) -> Skill:
    with naming(file):
        text = re.sub(r"\r\n?", "\n", read_text(file))
        parts = _PARTS.match(text)
        if not parts:
            raise InputError("line 1: expected a name and a description between two lines of ---")
        first_line = text.count("\n", 0, parts.start(1)) + 1
        fields = parse_fields(parts[1], ("name", "description"), first_line)
        metadata = fields.get("metadata") or {}
        if not isinstance(metadata, dict):
            raise InputError("'metadata' must hold indented lines of the form 'field: value'")
        description, whole = fields.get("description"), str(metadata.get(_FULL_DESCRIPTION))
        name, full_name = fields.get("name"), metadata.get(_FULL_NAME)
        is_as_exported = full_name and re.fullmatch(rf"{_slug(str(full_name))}(-\d+)?", str(name))
        return Skill.model_validate(
            {
                "name": full_name if is_as_exported else name,
                "description": whole if _shortened(whole) == description else description,
                "body": parts[2],
                "version": metadata.get("version") or fields.get("version") or "1",
                "origin": "imported",
            }
        )


def skill_text(skill: Skill, folder: str) -> str:
    """A SKILL.md for a folder of that name, which reads back as the same skill."""
    description = _shortened(skill.description)
    metadata = {"version": skill.version}
    if skill.name != folder:
        metadata[_FULL_NAME] = skill.name
    if skill.description != description:
        metadata[_FULL_DESCRIPTION] = skill.description
    # skills-ref ends the front matter at any ---, and only double quotes can escape one.
    values = " ".join([description, *metadata.values()])
    front = yaml.safe_dump(
        {"name": folder, "description": description, "metadata": metadata},
        default_style='"' if "---" in values or not values.isprintable() else None,
        allow_unicode=True,
        sort_keys=False,
        width=float("inf"),
    ).replace("---", r"--\x2D")
    return f"---\n{front}---\n\n{skill.body}\n"


def by_folder(skills: Iterable[Skill]) -> dict[str, Skill]:
    """A valid name for each. Skills whose names come out alike are numbered."""
    named: dict[str, Skill] = {}
    for skill in skills:
        slug = _slug(skill.name)
        names = chain([slug], (f"{slug}-{number}" for number in count(2)))
        named[next(name for name in names if name not in named)] = skill
    return named


def _slug(name: str) -> str:
    words = re.findall(r"[A-Z]?[a-z0-9]+|[A-Z][A-Z0-9]*(?![a-z])", anyascii(name))
    return "-".join(words).lower()[:_NAME_CHARS].rstrip("-") or "skill"


def _shortened(description: str) -> str:
    return clip(description, _DESCRIPTION_CHARS)
