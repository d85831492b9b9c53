"""A pack: a whole revision as a folder of JSON and Markdown."""

import json
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple

from pydantic import Field

from expseek.errors import InputError
from expseek.knowledge.formats import papers, skills
from expseek.knowledge.formats.parsing import naming, read_json
from expseek.knowledge.formats.skills import Bundle
from expseek.knowledge.records import (
    ENTRY_TYPES,
    Calibration,
    Experience,
    FilePath,
    Frozen,
    Record,
    Skill,
    SkillFile,
    Source,
    Text,
    Triplet,
)
from expseek.text import counted, storable

FORMAT = "expseek-pack"
VERSION = 2
MANIFEST = "pack.json"
_LISTS: dict[str, type[Record]] = {
    "banks.json": Triplet,
    "experiences.json": Experience,
    "bands.json": Calibration,
}


class _PackedSkill(Frozen):
    """What a SKILL.md does not say."""

    folder: str = Field(pattern=r"^[a-z0-9-]+$")
    id: Text
    origin: Literal["imported", "learned", "user"]
    sources: tuple[Source, ...] = ()
    pinned: bool = False
    files: tuple[FilePath, ...] = ()

    @property
    def paths(self) -> list[str]:
        """In the pack, with its SKILL.md first."""
        return [f"skills/{self.folder}/{path}" for path in (skills.FILE, *self.files)]


class _File(NamedTuple):
    data: bytes
    executable: bool = False


class _Manifest(Frozen):
    format: str
    version: int = Field(ge=1)
    skills: list[_PackedSkill]


def is_manifest(document: Any) -> bool:
    return isinstance(document, dict) and document.get("format") == FORMAT


def has_lost_manifest(folder: Path) -> bool:
    """XSkill's folders have an experiences.json too, but neither of the other lists."""
    return any((folder / name).exists() for name in _LISTS.keys() - {papers.XSKILL_FILE})


def read_pack(folder: Path, bundle: Bundle) -> list[Record]:
    """With any skills, and files of skills, that were added to `skills`."""
    manifest = _read_manifest(folder)
    records = [record for name in _LISTS for record in _read_list(folder / name)]
    added = skills.find_skills(folder / "skills")
    for packed in manifest.skills:
        files = [folder / path for path in packed.paths]
        if lost := next((file for file in files if not file.exists()), None):
            raise InputError(f"{lost} is missing: restore it, or take it out of {MANIFEST}")
        added = [other for other in added if other != files[0]]
        provenance = {name: value for name, value in packed if name not in ("folder", "files")}
        records.append(skills.read_folder(files[0], bundle).model_copy(update=provenance))
    return [*records, *(skills.read_folder(file, bundle) for file in added)]


def listed_records(document: Any) -> list[Record]:
    if not isinstance(document, list):
        raise InputError("expected a list of entries")
    records = []
    bands: dict[str, int] = {}
    for number, item in enumerate(document, 1):
        with naming(f"entry {number}"):
            records.append(record := _record(item))
            if isinstance(record, Calibration) and bands.setdefault(record.id, number) != number:
                raise InputError(
                    f"entry {bands[record.id]} is a band for the same model and step: keep one"
                )
    return records


def check_replaceable(folder: Path, known: Container[str]) -> None:
    """Refuses if an export would overwrite a wording whose content id is not `known`."""
    if not (folder / MANIFEST).exists():
        return
    packed = {skill.paths[0]: skill for skill in _read_manifest(folder).skills}
    for name in sorted(name for name in (*_LISTS, *packed) if (folder / name).exists()):
        try:
            path = folder / name
            records = [_as_listed(path, packed[name])] if name in packed else _read_list(path)
        except InputError as error:
            raise InputError(f"{error}; mend it, or overwrite it with --force") from None
        if lost := sum(record.content_id not in known for record in records):
            raise InputError(
                f"{path.parent if name in packed else path} holds what this knowledge base never "
                f"has ({lost} of {counted(len(records), 'entry', 'entries')}): check --home, "
                "import the pack first, or overwrite it with --force"
            )


def write_pack(records: Iterable[Record], read: Callable[[SkillFile], bytes], folder: Path) -> None:
    """Replaces the files of an earlier pack in `folder`, and no others."""
    files, earlier = _pack_files(records, read), _own_files(folder)
    for name in files.keys() - earlier:
        path = folder / name
        if path.exists() and (path.is_dir() or path.read_bytes() != files[name].data):
            raise InputError(f"{path} is not from an export: move it, or choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    # All is written before anything is replaced, so a full disk leaves the earlier pack whole.
    with TemporaryDirectory(prefix=".export-", dir=folder) as scratch:
        written = {name: Path(scratch, str(number)) for number, name in enumerate(files)}
        for name, path in written.items():
            path.touch(mode=0o777 if files[name].executable else 0o666)
            path.write_bytes(files[name].data)
        for name in earlier - files.keys():
            _remove(folder, name)
        for name in files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name, path in written.items():
            path.replace(folder / name)


def _remove(folder: Path, name: str) -> None:
    (folder / name).unlink(missing_ok=True)
    with suppress(OSError):  # Other files are there.
        for parent in Path(name).parents[:-2]:
            (folder / parent).rmdir()


def _read_list(file: Path) -> list[Record]:
    with naming(file):
        return listed_records(read_json(file))


def _as_listed(file: Path, packed: _PackedSkill) -> Record:
    """Without the files that were put beside it since, which an export leaves alone."""
    files = Bundle().gather(file)
    return skills.with_files(skills.read_skill(file), (f for f in files if f.path in packed.files))


def _band(item: dict[str, Any]) -> Calibration:
    if storable(text := json.dumps(item, ensure_ascii=False)) != text:
        raise InputError("the band holds half of a surrogate pair, which is not text")
    band = Calibration.model_validate(item)
    if band.lower is None or band.upper is None:
        if band.usable and band.kind != "confidence":
            raise InputError("a usable band needs a 'lower' and an 'upper'")
    elif band.lower > band.upper:
        raise InputError("the band is reversed: 'lower' is above 'upper'")
    return band


def _record(item: Any) -> Record:
    if isinstance(item, dict) and "signal" in item:
        return _band(item)
    if not isinstance(item, dict) or str(item.get("kind")) not in ENTRY_TYPES:
        raise InputError(f"expected an object whose 'kind' is one of {', '.join(ENTRY_TYPES)}")
    if item.get("origin") == "starter":
        raise InputError("starter entries come with expseek: give this copy another 'origin'")
    given = {name: value for name, value in item.items() if value is not None}
    return ENTRY_TYPES[item["kind"]].model_validate({"origin": "imported", **given})


def _read_manifest(folder: Path) -> _Manifest:
    with naming(folder / MANIFEST):
        document = read_json(folder / MANIFEST)
        if not is_manifest(document):
            raise InputError(f"not from an export: its 'format' is not {FORMAT!r}")
        version = document.get("version")
        if isinstance(version, int | float) and version > VERSION:
            raise InputError(
                f"has format {version}, and this expseek reads up to {VERSION}: upgrade expseek"
            )
        return _Manifest.model_validate(document)


def _own_files(folder: Path) -> set[str]:
    if not (folder / MANIFEST).exists():
        return set()
    packed = _read_manifest(folder).skills
    return {MANIFEST, *_LISTS, *(path for skill in packed for path in skill.paths)}


def _pack_files(records: Iterable[Record], read: Callable[[SkillFile], bytes]) -> dict[str, _File]:
    """By path, with the manifest last."""
    records = list(records)
    files = {
        name: _json([record.model_dump() for record in records if isinstance(record, type)])
        for name, type in _LISTS.items()
    }
    listed = []
    for name, skill in skills.by_folder(r for r in records if isinstance(r, Skill)).items():
        provenance = skill.model_dump(include=set(_PackedSkill.model_fields) - {"files"})
        packed = _PackedSkill(folder=name, files=tuple(f.path for f in skill.files), **provenance)
        contents = [_File(skills.skill_text(skill, name).encode())]
        contents += [_File(read(file), file.executable) for file in skill.files]
        files.update(zip(packed.paths, contents, strict=True))
        listed.append(packed.model_dump())
    return files | {MANIFEST: _json({"format": FORMAT, "version": VERSION, "skills": listed})}


def _json(value: object) -> _File:
    return _File(f"{json.dumps(value, ensure_ascii=False, indent=2)}\n".encode())
