"""The files that knowledge is imported from and exported to. Reading one changes nothing."""

from pathlib import Path

from expseek.errors import InputError
from expseek.knowledge.formats import packs, papers, skills
from expseek.knowledge.formats.parsing import check_entry_count, naming, read_json
from expseek.knowledge.formats.skills import Bundle
from expseek.knowledge.records import Record
from expseek.text import clip

MOST_ENTRY_CHARS = 200_000


def read_records(path: Path, bundle: Bundle) -> list[Record]:
    """A pack, skills, the ExpSeek authors' banks or XSkill's files, told apart by their shape."""
    with naming(path):
        is_folder = path.is_dir()
    records = _folder(path, bundle) if is_folder else _file(path, bundle)
    with naming(path):
        check_entry_count(records)
    for number, record in enumerate(records, 1):
        if len(record.text) > MOST_ENTRY_CHARS:
            limit = f"over the limit of {MOST_ENTRY_CHARS:,} characters: shorten it"
            raise InputError(f"{path}: entry {number} ({clip(record.text, 40)}) is {limit}")
    return records


def _folder(folder: Path, bundle: Bundle) -> list[Record]:
    if (folder / packs.MANIFEST).exists():
        return packs.read_pack(folder, bundle)
    if packs.has_lost_manifest(folder):
        raise InputError(
            f"{folder} looks like a pack, but has no {packs.MANIFEST}: restore that, or import "
            "its files one by one"
        )
    lists, found = list(folder.glob(papers.XSKILL_FILE)), skills.find_skills(folder)
    if not (lists or found):
        raise InputError(
            f"{folder}: the directory has no {packs.MANIFEST}, {papers.XSKILL_FILE} or "
            f"{skills.FILE}, and no folders of skills"
        )
    listed = [record for file in lists for record in _file(file, bundle)]
    return [*listed, *(skills.read_folder(file, bundle) for file in found)]


def _file(file: Path, bundle: Bundle) -> list[Record]:
    if file.suffix.lower() in (".md", ".markdown"):
        return [skills.read_named_file(file, bundle)]
    with naming(file):
        if file.suffix.lower() in (".zip", ".skill"):
            raise InputError("an archive: unpack it, and import the folder")
        document = read_json(file)
        if isinstance(document, list):
            return packs.listed_records(document)
        if papers.holds_experiences(document):
            triplets = papers.triplets(document) if papers.holds_banks(document) else ()
            return [*papers.experiences(document), *triplets]
        if papers.holds_banks(document):
            return list(papers.triplets(document))
        if not packs.is_manifest(document):
            raise InputError(f"{papers.EXPECTED} or with experiences, or a list of entries")
    return packs.read_pack(file.parent, bundle)
