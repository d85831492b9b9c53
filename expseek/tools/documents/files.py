"""Finds the files that may be served, and notices when one changes."""

import os
import re
import stat
from dataclasses import dataclass, field
from pathlib import Path

from expseek.images import EXTENSIONS
from expseek.text import storable
from expseek.tools.documents.ignoring import Rules, any_ignored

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
