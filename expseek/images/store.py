"""The folder of images."""

import base64
import hashlib
import io
import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import BinaryIO, NamedTuple, cast

from cachetools import LRUCache

from expseek.errors import InputError, StoreError
from expseek.images.decoding import check_bytes, open_image, read_image_file, renditions
from expseek.private import make_folder, open_file
from expseek.text import clip

_REFERENCE_CHARS = 24
REFERENCE = re.compile(f"[0-9a-f]{{{_REFERENCE_CHARS}}}")
_HELD_MB = 500


class Stored(NamedTuple):
    size: int
    given: float
    """When it was last added, in seconds since 1970."""


class ImageStore:
    """A folder for each image, named by its content, that appears whole or not at all."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, data: bytes, name: str) -> str:
        """The image's reference. Raises InputError, with `name`, if it cannot be used."""
        check_bytes(len(data), name)
        reference = hashlib.sha256(data).hexdigest()[:_REFERENCE_CHARS]
        with self._using():
            if not self._renew(reference):
                self._write(reference, renditions(data, name))
        return reference

    def add_file(self, path: str | Path) -> str:
        return self.add(read_image_file(Path(path), str(path)), str(path))

    def original(self, reference: str) -> Path:
        """A JPEG or PNG file at full resolution that needs no rotation."""
        return self._file(reference, "original")

    def data_url(self, reference: str) -> str:
        """What a model is shown: scaled down, opaque and without metadata."""
        path = self._file(reference, "view")
        with self._using():
            encoded = base64.b64encode(path.read_bytes()).decode()
        return f"data:image/{'png' if path.suffix == '.png' else 'jpeg'};base64,{encoded}"

    def size(self, reference: str) -> tuple[int, int]:
        """The original's width and height."""
        with self._using():
            return open_image(self.original(reference).read_bytes(), reference).size

    def remove(self, reference: str) -> None:
        """Moved aside first, so that an image never stays behind in part."""
        with self._using(), suppress(FileNotFoundError):
            shutil.rmtree(self._place(reference).rename(self.folder / f".{token_hex(8)}"))

    def listing(self) -> dict[str, Stored]:
        found = {}
        for place in self.folder.glob("*/"):
            with suppress(FileNotFoundError):
                if REFERENCE.fullmatch(place.name):
                    size = sum(file.stat().st_size for file in place.iterdir())
                    found[place.name] = Stored(size, place.stat().st_mtime)
        return found

    def clear(self) -> None:
        """Also what a killed writer left, and nothing that another program keeps here."""
        with self._using():
            for place in self.folder.glob("*/"):
                is_named_so = REFERENCE.fullmatch(place.name) or place.name.startswith(".")
                if is_named_so and {file.stem for file in place.iterdir()} <= {"original", "view"}:
                    shutil.rmtree(place)

    def _renew(self, reference: str) -> bool:
        """Whether the image is there already."""
        try:
            os.utime(self.folder / reference)
        except FileNotFoundError:
            return False
        return True

    def _place(self, reference: str) -> Path:
        if not REFERENCE.fullmatch(reference):
            raise InputError(f"{clip(reference, 40)!r} is not an image reference")
        return self.folder / reference

    def _file(self, reference: str, role: str) -> Path:
        with self._using():
            for path in self._place(reference).glob(f"{role}.*"):
                return path
        raise InputError(f"the image {reference} is not in {self.folder}: give it again")

    def _write(self, reference: str, files: dict[str, bytes]) -> None:
        make_folder(self.folder)
        with TemporaryDirectory(prefix=".", dir=self.folder) as draft:
            for name, data in files.items():
                with open_file(Path(draft, name), "wb") as file:
                    file.write(data)
            try:
                Path(draft).rename(self.folder / reference)
            except OSError:
                if not (self.folder / reference).is_dir():  # Else another writer came first.
                    raise

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"cannot keep images in {self.folder} ({error}): mend it, or choose another --home"
            ) from error


class _HeldFile(NamedTuple):
    """As much of a `Path` as the readers of an image use."""

    suffix: str
    data: bytes

    def read_bytes(self) -> bytes:
        return self.data

    def open(self, _mode: str) -> BinaryIO:
        return io.BytesIO(self.data)


class HeldImages(ImageStore):
    """Writes nothing: it keeps the most recently used images in memory."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._held = LRUCache[str, dict[str, bytes]](_HELD_MB * 10**6, _bytes_in)
        self._lock = threading.Lock()

    def _renew(self, reference: str) -> bool:
        with self._lock:
            return self._held.get(reference) is not None

    def _file(self, reference: str, role: str) -> Path:
        with self._lock:
            files = self._held.get(reference, {})
        for name, data in files.items():
            if Path(name).stem == role:
                return cast(Path, _HeldFile(Path(name).suffix, data))
        return super()._file(reference, role)

    def _write(self, reference: str, files: dict[str, bytes]) -> None:
        if _bytes_in(files) > self._held.maxsize:
            raise InputError(f"with traces off, an image may take {_HELD_MB} MB: scale it down")
        with self._lock:
            self._held[reference] = files


def _bytes_in(files: dict[str, bytes]) -> int:
    return sum(map(len, files.values()))
