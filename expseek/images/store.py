"""The folder of images."""

import base64
import hashlib
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

from expseek.errors import InputError, StoreError
from expseek.images.reading import check_bytes, open_image, read_image_file
from expseek.images.renditions import renditions
from expseek.text import clip

_REFERENCE_CHARS = 24
REFERENCE = re.compile(f"[0-9a-f]{{{_REFERENCE_CHARS}}}")


class ImageStore:
    """A folder for each image, named by its content, that appears whole or not at all."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, data: bytes, name: str) -> str:
        """The image's reference. Raises InputError, with `name`, if it cannot be used."""
        check_bytes(len(data), name)
        reference = hashlib.sha256(data).hexdigest()[:_REFERENCE_CHARS]
        with self._using():
            if not (self.folder / reference).is_dir():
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
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=self.folder) as draft:
            for name, data in files.items():
                Path(draft, name).write_bytes(data)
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
