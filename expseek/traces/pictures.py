"""Finds the images that no saved run will need once some runs are deleted."""

import re
from collections.abc import Collection
from pathlib import Path

from expseek.errors import ExpseekError, StoreError
from expseek.images import REFERENCE
from expseek.records import run_images
from expseek.traces.format import SUFFIX, read_trace

_MENTION = re.compile(f'"({REFERENCE.pattern})"'.encode())


def images_only_in(doomed: Collection[Path], home: Path) -> set[str]:
    """The others are searched as text, so a damaged or newer trace keeps its images too."""
    images = {image for path in doomed for image in _images_of(path)}
    if not images:
        return images
    folders = (home / "traces", home / "evaluations")
    for path in {path for folder in folders for path in folder.rglob(f"*{SUFFIX}")} - set(doomed):
        try:
            images -= {found.decode() for found in _MENTION.findall(path.read_bytes())}
        except FileNotFoundError:
            continue
        except OSError as error:
            raise StoreError(f"cannot tell which images {path} uses: {error.strerror}") from None
    return images


def _images_of(path: Path) -> list[str]:
    try:
        trace = read_trace(path)
        images = run_images(trace["run"], trace["steps"])
        for call in trace.get("finished_calls", []):
            images += (call["artifact"] or {}).get("images", [])
        return [image for image in images if REFERENCE.fullmatch(image)]
    except (ExpseekError, OSError, KeyError, TypeError, AttributeError):
        return []  # A trace that cannot be read can still be deleted.
