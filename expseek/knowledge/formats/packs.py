"""A pack: a whole revision as a folder of JSON and Markdown."""

import json
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from pydantic import Field

from expseek.errors import InputError
from expseek.knowledge.formats import skills, xskill
from expseek.knowledge.formats.files import naming, read_json
from expseek.knowledge.records import (
    ENTRY_TYPES,
    Calibration,
    Experience,
    Frozen,
    Record,
    Skill,
    Source,
    Text,
    Triplet,
)
from expseek.text import counted, storable

FORMAT = "expseek-pack"
VERSION = 1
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


class _Manifest(Frozen):
    format: str
    version: int = Field(ge=1)
    skills: list[_PackedSkill]


def is_manifest(document: Any) -> bool:
    return isinstance(document, dict) and document.get("format") == FORMAT


def has_lost_manifest(folder: Path) -> bool:
    """XSkill's folders have an experiences.json too, but neither of the other lists."""
    return any((folder / name).exists() for name in _LISTS.keys() - {xskill.FILE})


def read_pack(folder: Path) -> list[Record]:
    """With the skills of any folders that were added to `skills`."""
    manifest = _read_manifest(folder)
    records = [record for name in _LISTS for record in _read_file(folder, name)]
    added = skills.find_skills(folder / "skills")
    for packed in manifest.skills:
        file = folder / _skill_file(packed.folder)
        if not file.exists():
            raise InputError(f"{file} is missing: restore it, or take its skill out of {MANIFEST}")
        added = [other for other in added if other != file]
        provenance = {name: value for name, value in packed if name != "folder"}
        records.append(skills.read_skill(file).model_copy(update=provenance))
    return [*records, *map(skills.read_skill, added)]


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
    for name in sorted(_own_files(folder) - {MANIFEST}):
        try:
            records = _read_file(folder, name) if (folder / name).exists() else []
        except InputError as error:
            raise InputError(f"{error}; mend it, or overwrite it with --force") from None
        if lost := sum(record.content_id not in known for record in records):
            raise InputError(
                f"{folder / name} holds what this knowledge base never has ({lost} of "
                f"{counted(len(records), 'entry', 'entries')}): check --home, import the pack "
                "first, or overwrite it with --force"
            )


def write_pack(records: Iterable[Record], folder: Path) -> None:
    """Replaces the files of an earlier pack in `folder`, and no others."""
    files, earlier = _pack_files(records), _own_files(folder)
    for name in files.keys() - earlier:
        path = folder / name
        if path.exists() and (path.is_dir() or path.read_bytes() != files[name]):
            raise InputError(f"{path} is not from an export: move it, or choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    # All is written before anything is replaced, so a full disk leaves the earlier pack whole.
    with TemporaryDirectory(prefix=".export-", dir=folder) as scratch:
        written = {name: Path(scratch, str(number)) for number, name in enumerate(files)}
        for name, path in written.items():
            path.write_bytes(files[name])
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name, path in written.items():
            path.replace(folder / name)
    for name in earlier - files.keys():
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # The user has put other files there.
            (folder / name).parent.rmdir()


def _read_file(folder: Path, name: str) -> list[Record]:
    if name not in _LISTS:
        return [skills.read_skill(folder / name)]
    with naming(folder / name):
        return listed_records(read_json(folder / name))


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
    return {MANIFEST, *_LISTS, *(_skill_file(skill.folder) for skill in packed)}


def _pack_files(records: Iterable[Record]) -> dict[str, bytes]:
    """Bytes by path, with the manifest last."""
    records = list(records)
    files = {
        name: _json([record.model_dump() for record in records if isinstance(record, type)])
        for name, type in _LISTS.items()
    }
    packed = []
    for name, skill in skills.by_folder(r for r in records if isinstance(r, Skill)).items():
        files[_skill_file(name)] = skills.skill_text(skill, name).encode()
        packed.append({"folder": name, **skill.model_dump(include=set(_PackedSkill.model_fields))})
    return files | {MANIFEST: _json({"format": FORMAT, "version": VERSION, "skills": packed})}


def _skill_file(folder: str) -> str:
    return f"skills/{folder}/{skills.FILE}"


def _json(value: object) -> bytes:
    return f"{json.dumps(value, ensure_ascii=False, indent=2)}\n".encode()
