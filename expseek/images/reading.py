"""Opens an image, or refuses it with the cause, before any pixel is decoded."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from expseek.errors import InputError

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

EXTENSIONS = ("jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff")
MAX_MB = 200
MAX_MEGAPIXELS = 110
MAX_JPEG_MEGAPIXELS = 210
DAMAGE = (OSError, SyntaxError, ValueError, EOFError, LookupError, TypeError, struct.error)
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")


def read_image_file(path: Path, name: str) -> bytes:
    try:
        path = path.expanduser()
        size = path.stat().st_size
        data = path.read_bytes() if path.is_file() and size <= MAX_MB * 10**6 else None
    except (OSError, ValueError, RuntimeError) as error:
        raise _refusal(name, getattr(error, "strerror", None) or "not a valid path") from None
    check_bytes(size, name)
    if data is None:
        raise _refusal(name, "it is not a file")
    return data


def _refusal(name: str, cause: str) -> InputError:
    return InputError(f"cannot use the image {name}: {cause}")


def check_bytes(size: int, name: str) -> None:
    if size > MAX_MB * 10**6:
        raise _refusal(name, f"it is larger than {MAX_MB} MB")


@contextmanager
def decoding(name: str) -> Iterator[None]:
    from PIL.Image import DecompressionBombError

    try:
        yield
    except InputError:
        raise
    except (DecompressionBombError, MemoryError):
        raise _refusal(name, "it is too large: scale it down") from None
    except DAMAGE as error:
        if "MAX_TEXT" in str(error):  # Pillow's limits on what a PNG's metadata unpacks to.
            raise _refusal(name, "its metadata is too large: save it without") from None
        raise _refusal(name, "it is corrupt or truncated") from None


def open_image(data: bytes, name: str) -> "ImageFile":
    """Reads only the header. `Image.open` has a process-wide limit that some phones exceed."""
    from PIL import Image

    Image.init()
    for kind in _FORMATS:
        reader, accepts = Image.OPEN[kind]
        if accepts and accepts(data[:16]) is True:
            with decoding(name):
                image = reader(BytesIO(data), "")
            most = MAX_JPEG_MEGAPIXELS if kind == "JPEG" else MAX_MEGAPIXELS
            if image.width * image.height > most * 10**6:
                found = f"{image.width}x{image.height}"
                raise _refusal(name, f"it is too large ({found}, over {most} megapixels)")
            return image
    raise _refusal(name, "it is not a JPEG, PNG, WebP, GIF, BMP or TIFF image")
