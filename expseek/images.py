"""Images, each stored once: upright at full size for code, and scaled down for the model."""

import base64
import hashlib
import math
import re
import shutil
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from expseek.errors import InputError, StoreError
from expseek.text import clip

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

EXTENSIONS = ("jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff")
MAX_MB = 200
MAX_MEGAPIXELS = 110
MAX_JPEG_MEGAPIXELS = 210
MODEL_PIXELS = 1_200_000
_LONGEST_SIDE = 4096
_LARGEST_PNG = 500_000
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
_REFERENCE_CHARS = 24
REFERENCE = re.compile(f"[0-9a-f]{{{_REFERENCE_CHARS}}}")
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, LookupError, TypeError, struct.error)
_ORIENTATION_TAG = 0x0112
_TURNS = {
    2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE",
    6: "ROTATE_270", 7: "TRANSVERSE", 8: "ROTATE_90",
}  # fmt: skip


class ImageStore:
    """A folder for each image, named by its content, that appears whole or not at all."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, data: bytes, name: str) -> str:
        """The image's reference. Raises InputError, with `name`, if it cannot be used."""
        _check_bytes(len(data), name)
        reference = hashlib.sha256(data).hexdigest()[:_REFERENCE_CHARS]
        with self._using():
            if not (self.folder / reference).is_dir():
                self._write(reference, _renditions(data, name))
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
            return _open(self.original(reference).read_bytes(), reference).size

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


def read_image_file(path: Path, name: str) -> bytes:
    try:
        path = path.expanduser()
        size = path.stat().st_size
        data = path.read_bytes() if path.is_file() and size <= MAX_MB * 10**6 else None
    except (OSError, ValueError, RuntimeError) as error:
        raise _refusal(name, getattr(error, "strerror", None) or "not a valid path") from None
    _check_bytes(size, name)
    if data is None:
        raise _refusal(name, "it is not a file")
    return data


def thumbnail(data: bytes, name: str, side: int) -> "Image":
    """The picture as a model would see it, squeezed into a square."""
    with _decoding(name):
        source = _open(data, name)
        source.draft(None, (side * 16, side * 16))
        return _on_white(_plain(_upright(source))).resize((side, side))


def _refusal(name: str, cause: str) -> InputError:
    return InputError(f"cannot use the image {name}: {cause}")


def _check_bytes(size: int, name: str) -> None:
    if size > MAX_MB * 10**6:
        raise _refusal(name, f"it is larger than {MAX_MB} MB")


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    from PIL.Image import DecompressionBombError

    try:
        yield
    except InputError:
        raise
    except (DecompressionBombError, MemoryError):
        raise _refusal(name, "it is too large: scale it down") from None
    except _DAMAGE:
        raise _refusal(name, "it is corrupt or truncated") from None


def _open(data: bytes, name: str) -> "ImageFile":
    """Reads only the header. `Image.open` has a process-wide limit that some phones exceed."""
    from PIL import Image

    Image.init()
    for kind in _FORMATS:
        reader, accepts = Image.OPEN[kind]
        if accepts and accepts(data[:16]) is True:
            with _decoding(name):
                image = reader(BytesIO(data), "")
            most = MAX_JPEG_MEGAPIXELS if kind == "JPEG" else MAX_MEGAPIXELS
            if image.width * image.height > most * 10**6:
                found = f"{image.width}x{image.height}"
                raise _refusal(name, f"it is too large ({found}, over {most} megapixels)")
            return image
    raise _refusal(name, "it is not a JPEG, PNG, WebP, GIF, BMP or TIFF image")


def _renditions(data: bytes, name: str) -> dict[str, bytes]:
    with _decoding(name):
        source = _open(data, name)
        upright = _upright(source)
        plain = _plain(upright)
        is_photo = source.format in ("JPEG", "MPO")
        original = upright if upright.mode == "I;16" else plain
        if original is source and (is_photo or source.format == "PNG"):
            files = {"original.jpg" if is_photo else "original.png": data}
        else:
            files = {"original.png": _encode(original, "PNG", compress_level=1, exif=_exif(source))}
        view = _on_white(_scaled(plain))
        if not is_photo and len(lossless := _encode(view, "PNG")) <= _LARGEST_PNG:
            return {**files, "view.png": lossless}
        return {**files, "view.jpg": _encode(view, "JPEG", quality=90)}


def _upright(image: "Image") -> "Image":
    from PIL.Image import Transpose

    image.load()
    with suppress(*_DAMAGE):  # Damaged EXIF data does not spoil the picture.
        if turn := _TURNS.get(image.getexif().get(_ORIENTATION_TAG, 1)):
            return image.transpose(Transpose[turn])
    return image


def _exif(image: "Image") -> bytes:
    """For a copy that is upright already."""
    with suppress(*_DAMAGE):
        if "exif" in image.info:
            exif = image.getexif()
            exif.pop(_ORIENTATION_TAG, None)
            return exif.tobytes()
    return b""


def _plain(image: "Image") -> "Image":
    """With 8 bits to a channel, in mode L, RGB or RGBA."""
    if image.mode.startswith(("I", "F")):
        return _eight_bit(image)
    opaque = "L" if image.mode in ("1", "L") else "RGB"
    mode = "RGBA" if image.has_transparency_data else opaque
    return image if image.mode == mode else image.convert(mode)


def _eight_bit(image: "Image") -> "Image":
    """Pillow's own conversion clips at 255, which turns most such pictures white."""
    import numpy as np
    from PIL.Image import fromarray

    levels = np.array(image, np.float64)
    finite = np.isfinite(levels)
    black, white = (
        levels.min(where=finite, initial=np.inf),
        levels.max(where=finite, initial=-np.inf),
    )
    scales = (1, 255, 65535) if image.mode.startswith("I;16") else (1, 255)
    if black >= 0 and white <= scales[-1]:
        black, white = 0, next(full for full in scales if white <= full)
    elif black == white:
        black, white = sorted((0, white))
    levels -= black
    levels *= 255 / (white - black)
    np.nan_to_num(levels, copy=False, posinf=255, neginf=0)
    return fromarray(levels.round(out=levels).astype(np.uint8))


def _scaled(image: "Image") -> "Image":
    from PIL.Image import Resampling

    scale = min(1, math.sqrt(MODEL_PIXELS / math.prod(image.size)), _LONGEST_SIDE / max(image.size))
    width, height = (max(1, int(side * scale)) for side in image.size)
    return image.resize((width, height), Resampling.LANCZOS, reducing_gap=1.5)


def _on_white(image: "Image") -> "Image":
    from PIL.Image import new

    sheet = new("RGB", image.size, "white")
    sheet.paste(image, mask=image if image.mode == "RGBA" else None)
    return sheet


def _encode(image: "Image", kind: str, **options: int | bytes) -> bytes:
    buffer = BytesIO()
    image.save(buffer, kind, icc_profile=None, **options)
    return buffer.getvalue()
