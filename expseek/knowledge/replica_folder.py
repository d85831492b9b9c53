"""A Chroma folder that no other process holds, and the seal that says it can be trusted."""

import itertools
import shutil
from pathlib import Path

from filelock import Timeout
from pydantic import BaseModel, ValidationError

from expseek.errors import StoreError
from expseek.private import close_all_to_others, make_folder, private_lock


class ReplicaError(StoreError):
    """Chroma failed in this folder. Rebuilding it may help."""


class Seal(BaseModel):
    """What a finished write left in the folder."""

    revision: int
    token: str
    starters: str
    files: dict[str, tuple[int, int]]


class ReplicaFolder:
    """Takes the first free folder for this embedder. The lock ends with the process."""

    def __init__(self, store: Path, embedder: str) -> None:
        # The locks are kept apart, so that deleting the replicas frees none that is in use.
        make_folder(store / "locks")
        for slot in itertools.count():
            name = f"{embedder}-{slot}"
            self._lock = private_lock(store / "locks" / name)
            try:
                self._lock.acquire(blocking=False)
            except Timeout:
                continue
            self.path = store / "chroma" / name
            self._seal = self.path / "seal.json"
            return

    def intact_seal(self) -> Seal | None:
        """None if a write was cut short, or if any file has changed or gone since."""
        try:
            seal = Seal.model_validate_json(self._seal.read_bytes())
            return seal if seal.files == self._files() else None
        except (OSError, ValidationError):
            return None

    def unseal(self) -> None:
        self._seal.unlink(missing_ok=True)

    def seal(self, revision: int, token: str, starters: str) -> None:
        seal = Seal(revision=revision, token=token, starters=starters, files=self._files())
        self._seal.write_text(seal.model_dump_json(), "utf-8")
        close_all_to_others(self.path)

    def empty(self) -> None:
        if self.path.is_dir():
            shutil.rmtree(self.path)
        self.path.unlink(missing_ok=True)
        make_folder(self.path)

    def release(self) -> None:
        self._lock.release()

    def _files(self) -> dict[str, tuple[int, int]]:
        files = (file for file in self.path.rglob("*") if file.is_file() and file != self._seal)
        stats = {file.relative_to(self.path).as_posix(): file.stat() for file in files}
        return {name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()}
