"""A skill's folder, as Agent Skills and XSkill write it: SKILL.md, and the files beside it."""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from typing import Any

import yaml
from anyascii import anyascii

from expseek.errors import InputError
from expseek.knowledge.formats import papers
from expseek.knowledge.formats.parsing import naming, parse_fields, read_text
from expseek.knowledge.records import Skill, SkillFile
from expseek.text import clip

MOST_FILES = 2000
MOST_SKILL_MEGABYTES = 50
MOST_IMPORT_MEGABYTES = 500
_NEVER_PART = {".git", ".env", ".venv", ".DS_Store", "__pycache__", "node_modules"}

FILE = "SKILL.md"
_NAME_CHARS = 56  # Of the 64 allowed, leaving room for a number.
_DESCRIPTION_CHARS = 1024
# What the format has no room for goes under `metadata`.
_FULL_NAME = "expseek-name"
_FULL_DESCRIPTION = "expseek-description"
_STANDARD_FOLDERS = ("references", "scripts", "assets")
_MAPPING = yaml.BaseLoader.DEFAULT_MAPPING_TAG
_PARTS = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)


@dataclass
class Bundle:
    """What one import has read of its skills' files."""

    home: Path | None = None
    """It may lie in the folder that is imported."""
    data: dict[str, bytes] = field(default_factory=dict)
    """By SHA-256."""
    left_out: list[str] = field(default_factory=list)

    def gather(
        self, document: Path, belongs: Callable[[Path], bool] = lambda _: True
    ) -> list[SkillFile]:
        """`belongs` is asked about each file and folder that is right beside the document."""
        folder, paths, size = document.parent, [], 0
        with naming(folder):
            beside = sorted(set(folder.iterdir()) - {document, folder / papers.XSKILL_FILE})
            self.left_out += [str(path) for path in beside if not belongs(path)]
            for path in self._walk(filter(belongs, beside), (folder.resolve(),)):
                paths.append(path)
                size += path.stat().st_size
                if len(paths) > MOST_FILES or size > MOST_SKILL_MEGABYTES * 1_000_000:
                    raise InputError(
                        f"a skill may have {MOST_FILES:,} files and {MOST_SKILL_MEGABYTES} MB: "
                        "move what it does not need out of its folder"
                    )
            if size + sum(map(len, self.data.values())) > MOST_IMPORT_MEGABYTES * 1_000_000:
                raise InputError(
                    f"over the limit of {MOST_IMPORT_MEGABYTES} MB of skills' files: import "
                    "them in parts"
                )
        return sorted((self._read(path, folder) for path in paths), key=lambda file: file.path)

    def _walk(self, paths: Iterable[Path], above: tuple[Path, ...]) -> Iterator[Path]:
        """A link counts as what it leads to, unless that is outside the skill or above itself."""
        for path in paths:
            real = Path(os.path.realpath(path))
            is_inside = real.is_relative_to(above[0]) and real not in above
            is_home = self.home is not None and real == self.home.resolve()
            is_part = is_inside and not is_home and path.name not in _NEVER_PART
            if is_part and path.is_file():
                yield path
            elif is_part and path.is_dir():
                yield from self._walk(sorted(path.iterdir()), (*above, real))
            else:
                self.left_out.append(str(path))

    def _read(self, path: Path, folder: Path) -> SkillFile:
        with naming(path):
            data = path.read_bytes()
            sha256 = hashlib.sha256(data).hexdigest()
            self.data[sha256] = data
            return SkillFile(
                path=path.relative_to(folder).as_posix(),
                sha256=sha256,
                size=len(data),
                executable=bool(path.stat().st_mode & stat.S_IXUSR),
            )


def find_skills(folder: Path) -> list[Path]:
    """The folder's own skill, and those of the folders in it and in its `skills`."""
    places = ("", "*/", "skills/*/")
    files = (file for place in places for file in folder.glob(f"{place}[Ss][Kk][Ii][Ll][Ll].md"))
    return sorted(files)


def read_folder(file: Path, bundle: Bundle) -> Skill:
    """The skill of a SKILL.md, with all that lies beside it."""
    return with_files(read_skill(file), bundle.gather(file))


def read_named_file(file: Path, bundle: Bundle) -> Skill:
    """A folder that is not named for the skill, such as Downloads, may hold anything."""
    skill = read_skill(file)
    if file.name.lower() != FILE.lower():
        return skill

    def belongs(path: Path) -> bool:
        is_own_folder = _slug(file.absolute().parent.name) == _slug(skill.name)
        mention = path.name + "/" * path.is_dir()
        is_mentioned = re.search(
            rf"(?<![\w-]){re.escape(mention)}", skill.body + skill.front_matter
        )
        return is_own_folder or path.name in _STANDARD_FOLDERS or bool(is_mentioned)

    return with_files(skill, bundle.gather(file, belongs))


def with_files(skill: Skill, files: Iterable[SkillFile]) -> Skill:
    return Skill.model_validate({**dict(skill), "id": "", "files": tuple(files)})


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
                "front_matter": _other_fields(parts[1], has_version="version" in metadata),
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
    own = {"name": folder, "description": description, "metadata": metadata}
    root = _nodes(yaml.safe_dump(own, allow_unicode=True, sort_keys=False))
    if skill.front_matter:
        with naming(f"the front matter of skill {skill.id}"):
            parse_fields(skill.front_matter, ())
        for key, value in _nodes(skill.front_matter).value:
            if key.value == "metadata":
                root.value[-1][1].value += value.value
            else:
                root.value.insert(-1, (key, value))
    return f"---\n{_written(root)}---\n\n{skill.body}\n"


def _other_fields(front: str, *, has_version: bool) -> str:
    """What a skill has no field for. As nodes, so that `true` and `'true'` stay as written."""
    taken = {"name", "description", "metadata", *([] if has_version else ["version"])}
    root = _nodes(front)
    fields = [(key, value) for key, value in root.value if key.value not in taken]
    for key, value in root.value:
        if key.value == "metadata" and isinstance(value, yaml.MappingNode):
            ours = ("version", _FULL_NAME, _FULL_DESCRIPTION)
            if theirs := [pair for pair in value.value if pair[0].value not in ours]:
                fields.append((key, yaml.MappingNode(_MAPPING, theirs, flow_style=False)))
    return _written(yaml.MappingNode(_MAPPING, fields, flow_style=False)) if fields else ""


def _nodes(text: str) -> Any:
    return yaml.compose(text, yaml.BaseLoader)


def _written(root: yaml.MappingNode) -> str:
    """skills-ref ends the front matter at any ---, and only double quotes can escape one."""

    def quote(node: yaml.Node) -> None:
        if isinstance(node, yaml.ScalarNode):
            if "---" in node.value or not node.value.isprintable():
                node.style = '"'
        else:
            is_mapping = isinstance(node, yaml.MappingNode)
            for child in chain.from_iterable(node.value) if is_mapping else node.value:
                quote(child)

    quote(root)
    text = yaml.serialize(root, Dumper=yaml.BaseDumper, allow_unicode=True, width=float("inf"))
    return text.replace("---", r"--\x2D")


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
