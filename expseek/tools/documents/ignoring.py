"""Git's ignore rules, as they apply within the folder that the user named."""

import errno
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from expseek.tools.pages import decode

MAX_RULES_MB = 1
_REMEMBERED_VERDICTS = 2**17


class _Rule(NamedTuple):
    pattern: re.Pattern[str]
    excludes: bool
    folders_only: bool
    names_contents: bool

    def matches(self, path: str, is_folder: bool) -> bool:
        """pathspec also matches all that is below a match. Git judges each level by itself."""
        found = (is_folder or not self.folders_only) and self.pattern.search(path)
        return bool(found and (self.names_contents or not found[0].endswith("/")))


class _RuleFile:
    def __init__(self, body: bytes) -> None:
        from pathspec import GitIgnoreSpec

        self.last_first: list[_Rule] = []
        for line in reversed(decode(body, "text/plain").splitlines()):
            folders_only = line.rstrip().endswith("/")
            glob = line.rstrip()[:-1] if folders_only else line
            with suppress(ValueError, re.error):  # Git passes over an invalid line too.
                for read in GitIgnoreSpec.from_lines([glob]).patterns:
                    if read.regex:
                        contents = glob.rstrip().endswith("/**")
                        rule = _Rule(read.regex, bool(read.include), folders_only, contents)
                        self.last_first.append(rule)


_parsed = lru_cache(maxsize=1024)(_RuleFile)


@lru_cache(maxsize=_REMEMBERED_VERDICTS)
def _verdict(file: _RuleFile, path: str, is_folder: bool) -> bool | None:
    return next((rule.excludes for rule in file.last_first if rule.matches(path, is_folder)), None)


class Rules(NamedTuple):
    """Those in force in one folder. Raises OSError if a file of rules cannot be read."""

    files: tuple[tuple[str, _RuleFile], ...] = ()
    """The nearest first, each with the path from its own folder to this one."""

    @classmethod
    def of(cls, docs: Path) -> "Rules":
        """With those of the folders above it in its repository, whatever they say of `docs`."""
        upward = [docs, *docs.parents]
        top = next((at for at, folder in enumerate(upward) if (folder / ".git").exists()), 0)
        rules = cls()
        for folder in reversed(upward[: top + 1]):
            rules = rules.entering(folder)
        return rules

    def entering(self, folder: Path) -> "Rules":
        own = [("", file) for path in _rule_paths(folder) if (file := _read(path))]
        return Rules((*own, *((f"{way}{folder.name}/", file) for way, file in self.files)))

    def exclude(self, name: str, is_folder: bool) -> bool:
        for way, file in self.files:
            if (verdict := _verdict(file, way + name, is_folder)) is not None:
                return verdict
        return False


def any_ignored(docs: Path, paths: Iterable[Path]) -> bool:
    """By the rules as they are on disk. A path whose rules cannot be read counts as ignored."""

    @cache
    def rules_in(folder: Path) -> Rules | None:
        """None within an ignored folder."""
        if folder == docs:
            return Rules.of(docs)
        above = rules_in(folder.parent)
        return None if not above or above.exclude(folder.name, True) else above.entering(folder)

    try:
        return any(
            not (rules := rules_in(path.parent)) or rules.exclude(path.name, False)
            for path in paths
            if docs in path.parents
        )
    except OSError:
        return True


def _rule_paths(folder: Path) -> list[Path]:
    """In a worktree or a submodule, `.git` is a file that says where the repository is."""
    repository = folder / ".git"
    if not repository.exists():
        return [folder / ".gitignore"]
    if repository.is_file():
        repository = folder / _pointer(repository).removeprefix("gitdir: ")
        if (repository / "commondir").is_file():
            repository /= _pointer(repository / "commondir")
    return [folder / ".gitignore", repository / "info" / "exclude"]


def _pointer(file: Path) -> str:
    return file.read_text("utf-8", "surrogateescape").strip()


def _read(path: Path) -> _RuleFile | None:
    if not path.is_file():
        return None
    if path.stat().st_size > MAX_RULES_MB * 10**6:
        raise OSError(errno.EFBIG, f"it is larger than {MAX_RULES_MB} MB", str(path))
    return _parsed(path.read_bytes())
