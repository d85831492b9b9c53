"""The files that lie beside a SKILL.md."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from expseek.errors import InputError
from expseek.knowledge.formats import xskill
from expseek.knowledge.formats.files import naming
from expseek.knowledge.records import SkillFile

MOST_FILES = 2000
MOST_SKILL_MEGABYTES = 50
MOST_IMPORT_MEGABYTES = 500
_NEVER_PART = {".git", ".env", ".venv", ".DS_Store", "__pycache__", "node_modules"}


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
            beside = sorted(set(folder.iterdir()) - {document, folder / xskill.FILE})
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
