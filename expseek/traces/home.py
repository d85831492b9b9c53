"""All that a home keeps of its runs, and its removal: on request, or past an age or a size."""

import logging
import math
import re
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from expseek.errors import ExpseekError, StoreError
from expseek.images import REFERENCE, ImageStore
from expseek.settings import Settings
from expseek.traces.format import FORMAT, SUFFIX
from expseek.traces.index import stamp_of
from expseek.traces.store import LOCK, TraceStore, complete

REPORT = "report.json"
CACHE = "cache/responses.sqlite"
CACHE_BEGUN = f"{CACHE}.begun"
"""An empty file that is as old as the oldest reply."""

_MENTION = re.compile(f'"({REFERENCE.pattern})"'.encode())
_DAY = 86_400
_QUIET_SECONDS = 3600  # A run or an evaluation that has written nothing for so long has stopped.

logger = logging.getLogger(__name__)


class SavedRuns:
    """The traces, the evaluations, and the images and cached replies that go with them."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._images = ImageStore(home / "images")
        self._traces = TraceStore(home / "traces")

    def stores(self) -> list[TraceStore]:
        """The home's own, then one for each arm of each evaluation."""
        arms = filter(_holds_traces, sorted(self._home.glob("evaluations/*/*/")))
        return [self._traces, *map(TraceStore, arms)]

    def find(self, prefix: str) -> tuple[TraceStore, str]:
        """The one run whose id starts so, and where it is."""
        places = {id: store for store in reversed(self.stores()) for id in store.run_ids()}
        run_id = complete(prefix, places, "run", "traces list")
        return places[run_id], run_id

    def delete(self, run_ids: Collection[str]) -> None:
        """With the images that only they used."""
        files, wanted = self._files(), set(run_ids)
        doomed = [path for path in files if path.stem in wanted]
        images = self._images_in(doomed)
        images -= self._images_in({*files} - {*doomed}) if images else set()
        self._remove(doomed)
        for image in images:
            self._images.remove(image)

    def delete_all(self) -> list[str]:
        """Returns the ids of the runs."""
        files = self._files()
        self._remove_cache()
        self._images.clear()
        for evaluation in {arm.folder.parent for arm in self.stores()[1:]}:
            _remove_evaluation(evaluation)
        self._traces.clear()
        with suppress(StoreError):  # The index marks a home, and is built again if need be.
            self._traces.check()
        return sorted({path.stem for path in files})

    def trim(self, settings: Settings, keep: Collection[str] = ()) -> None:
        """Removes what is past the limits, oldest first. A failure costs no run its answer."""
        if settings.max_trace_days or settings.max_trace_mb:
            oldest = time.time() - (settings.max_trace_days or math.inf) * _DAY
            try:
                self._trim(oldest, (settings.max_trace_mb or math.inf) * 10**6, keep)
            except (ExpseekError, OSError) as error:
                logger.warning("could not remove old traces: %s", error)

    def _trim(self, oldest: float, room: float, keep: Collection[str]) -> None:
        found = {}
        for path in self._files():
            with suppress(FileNotFoundError):
                found[path] = path.stat()
        images = self._images.listing()
        doomed: list[Path] = []
        needed: set[str] = set()
        for path in sorted(found, key=lambda path: found[path].st_mtime, reverse=True):
            written = found[path].st_mtime
            own = (self._images_in([path]) & images.keys()) - needed if images else set()
            room -= found[path].st_size + sum(images[image].size for image in own)
            is_over = written < oldest or (room < 0 and not self._is_in_use(path, written))
            if is_over and path.stem not in keep:
                doomed.append(path)
            else:
                needed |= own
        self._remove(doomed)
        # An image that was given since may belong to a run that has no trace yet.
        settled = max([oldest, *(found[path].st_mtime for path in doomed)])
        for image in images.keys() - needed:
            if images[image].given <= settled:
                self._images.remove(image)
        with suppress(FileNotFoundError):
            if any(path.stat().st_mtime < oldest for path in self._home.glob(f"{CACHE}*")):
                self._remove_cache()

    def _is_in_use(self, path: Path, written: float) -> bool:
        if time.time() - written > _QUIET_SECONDS:
            return False
        if path.parent != self._traces.folder:
            return not (path.parents[1] / REPORT).exists()
        with suppress(ExpseekError):
            trace = self._traces.get(path.stem)
            return bool(trace and not trace.get("stop_reason") and "error" not in trace)
        return False

    def _files(self) -> list[Path]:
        return [store.path(run_id) for store in self.stores() for run_id in store.run_ids()]

    def _images_in(self, paths: Iterable[Path]) -> set[str]:
        return {image for path in paths for image in _mentions(path, stamp_of(path))}

    def _remove(self, paths: list[Path]) -> None:
        """An evaluation's report goes with its last run."""
        folders = {path.parent for path in paths}
        for folder in folders:
            TraceStore(folder).delete([path.stem for path in paths if path.parent == folder])
        for evaluation in {folder.parent for folder in folders - {self._traces.folder}}:
            if not any(evaluation.glob(f"*/*{SUFFIX}")):
                _remove_evaluation(evaluation)

    def _remove_cache(self) -> None:
        for path in self._home.glob(f"{CACHE}*"):
            path.unlink(missing_ok=True)


def _holds_traces(folder: Path) -> bool:
    """A home may be a folder with other uses, whose files are not ours to delete."""
    if (folder / LOCK).exists():
        return True
    for path in folder.glob(f"*{SUFFIX}"):
        with suppress(OSError), path.open("rb") as file:
            return FORMAT.encode() in file.read(100)
    return False


def _remove_evaluation(folder: Path) -> None:
    arms = list(filter(_holds_traces, folder.glob("*/")))
    for arm in arms:
        TraceStore(arm).clear()
        (arm / LOCK).unlink(missing_ok=True)
    (folder / REPORT).unlink(missing_ok=True)
    for emptied in (*arms, folder):
        with suppress(OSError):
            emptied.rmdir()


@lru_cache(maxsize=100_000)
def _mentions(path: Path, _stamp: str | None) -> frozenset[str]:
    """The trace is searched as text, so a damaged or newer one keeps its images too."""
    try:
        return frozenset(found.decode() for found in _MENTION.findall(path.read_bytes()))
    except FileNotFoundError:
        return frozenset()
    except OSError as error:
        raise StoreError(f"cannot tell which images {path} uses: {error.strerror}") from None
