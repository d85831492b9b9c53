"""Finds the files that may be served, by Git's ignore rules too, and notices when one changes."""

import errno
import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from expseek.images import EXTENSIONS
from expseek.text import storable
from expseek.tools.pages import decode

KINDS = "Markdown, text, HTML, PDF, JSONL or image"
JSONL = "application/jsonl"
IMAGE = "image/*"
CONTENT_TYPES = {
    **dict.fromkeys(EXTENSIONS, IMAGE),
    **dict.fromkeys(("md", "markdown", "mdx", "txt", "text", "rst"), "text/plain"),
    **dict.fromkeys(("html", "htm", "xhtml"), "text/html"),
    **dict.fromkeys(("jsonl", "ndjson"), JSONL),
    "pdf": "application/pdf",
}
_UNREAD_DOCUMENT = re.compile(r"\.(?:docx?|pptx?|xlsx?|od[tsp]|rtf|epub|[ct]sv|heic|avif)$", re.I)

MAX_RULES_MB = 1
_REMEMBERED_VERDICTS = 2**17


@dataclass
class Scan:
    """Files by relative path, and those that are passed over. Problems give their cause."""

    root: Path = Path()
    """Where `docs` led, with links followed."""
    folder: Path = Path()
    """What the names are relative to."""
    outage: str | None = None
    """Why `docs` itself could not be read."""
    signatures: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    other_kinds: list[str] = field(default_factory=list)
    entries: int = 0
    ignored: int = 0
    """An ignored folder counts once, and is not entered."""

    def unread_documents(self) -> list[str]:
        """One line, if there are files of other kinds that the user would expect to be searched."""
        names = sorted(filter(_UNREAD_DOCUMENT.search, self.other_kinds))
        rest = f" and {len(names) - 1} more" if names[1:] else ""
        return [f"{names[0]}{rest}: not a {KINDS} file"] if names else []


def content_type(name: str) -> str:
    return CONTENT_TYPES.get(name.rpartition(".")[2].lower(), "")


def signature(path: str | Path) -> str | None:
    """Differs after any write or change of permissions. None unless it is a regular file."""
    try:
        found = os.stat(path)  # noqa: PTH116 (a Path for each file would double a scan's time)
    except OSError:
        return None
    if not stat.S_ISREG(found.st_mode):
        return None
    return f"{found.st_ino}:{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"


def target_of(path: str | Path) -> Path:
    """Unlike `Path.resolve`, this does not raise for a loop of links."""
    return Path(os.path.realpath(path))


def scan(docs: Path, home: Path) -> Scan:
    """Hidden and ignored entries, and expseek's own home, are not looked at."""
    root = target_of(docs)
    if own := signature(root):
        return Scan(root, root.parent, signatures={root.name: own})
    found = Scan(root, root)
    folders: list[tuple[Path, str, Rules | None]] = [(root, "", None)]
    while folders:
        folder, prefix, above = folders.pop()
        try:
            with os.scandir(folder) as listing:
                entries = [entry for entry in listing if not entry.name.startswith(".")]
            rules = above.entering(folder) if above else Rules.of(root)
        except OSError as error:
            source = "" if error.filename in (None, str(folder)) else f"{error.filename}: "
            cause = storable(f"{source}{error.strerror}")
            if folder == root or not os.path.exists(root):  # noqa: PTH110 (it must not raise)
                return Scan(root, root, outage=cause)
            found.problems.append(f"{storable(prefix)}: {cause}")
            continue
        found.entries += len(entries)
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if is_folder and entry.path == str(home):
                continue
            if rules.exclude(entry.name, is_folder):
                found.ignored += 1
            elif is_folder:
                folders.append((folder / entry.name, f"{prefix}{entry.name}/", rules))
            else:
                _add_file(found, entry, prefix + entry.name, root)
    return found


def _add_file(found: Scan, entry: os.DirEntry[str], name: str, docs: Path) -> None:
    if not name.isascii() and storable(name) != name:
        found.problems.append(f"{storable(name)}: its name is not UTF-8")
    elif entry.is_symlink() and not _is_served(entry.path, docs):
        found.problems.append(f"{name}: it links to a hidden file or out of the folder")
    elif entry.is_symlink() and any_ignored(docs, [target_of(entry.path)]):
        found.ignored += 1
    elif not content_type(name):
        found.other_kinds.append(name)
    elif current := signature(entry.path):
        found.signatures[name] = current
    else:
        found.problems.append(f"{name}: not a regular file")


def _is_served(link: str, docs: Path) -> bool:
    target = target_of(link)
    return target.is_relative_to(docs) and not any(
        part.startswith(".") for part in target.relative_to(docs).parts
    )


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
