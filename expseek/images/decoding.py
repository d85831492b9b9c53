"""Opens an image within limits, and makes the copies that code, a model and a search get."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from expseek.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

EXTENSIONS = ("jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff")
MAX_MB = 200
MAX_MEGAPIXELS = 110
MAX_JPEG_MEGAPIXELS = 210
DAMAGE = (OSError, SyntaxError, ValueError, EOFError, LookupError, TypeError, struct.error)
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")

MODEL_PIXELS = 1_200_000
_LONGEST_SIDE = 4096
_LARGEST_PNG = 500_000
_PALE = 192
_LEVELS_AT_ONCE = 1_000_000
_ORIENTATION_TAG = 0x0112
_TURNS = {
    2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE",
    6: "ROTATE_270", 7: "TRANSVERSE", 8: "ROTATE_90",
}  # fmt: skip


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


def thumbnail(data: bytes, name: str, side: int) -> "Image":
    """The picture upright and on white, squeezed into a square."""
    with decoding(name):
        source = open_image(data, name)
        source.draft(None, (side * 16, side * 16))
        return _opaque(_plain(_upright(source)), "white").resize((side, side))


def renditions(data: bytes, name: str) -> dict[str, bytes]:
    with decoding(name):
        source = open_image(data, name)
        upright = _upright(source)
        plain = _plain(upright)
        is_photo = source.format in ("JPEG", "MPO")
        original = upright if upright.mode == "I;16" else plain
        if original is source and (is_photo or source.format == "PNG"):
            files = {"original.jpg" if is_photo else "original.png": data}
        else:
            files = {"original.png": _encode(original, "PNG", compress_level=1, exif=_exif(source))}
        scaled = _scaled(plain)
        view = _opaque(scaled, "grey" if _is_pale_cutout(scaled) else "white")
        if not is_photo and len(lossless := _encode(view, "PNG")) <= _LARGEST_PNG:
            return {**files, "view.png": lossless}
        return {**files, "view.jpg": _encode(view, "JPEG", quality=90)}


def _upright(image: "Image") -> "Image":
    from PIL.Image import Transpose

    image.load()
    with suppress(*DAMAGE):  # Damaged EXIF data does not spoil the picture.
        if turn := _TURNS.get(image.getexif().get(_ORIENTATION_TAG, 1)):
            return image.transpose(Transpose[turn])
    return image


def _exif(image: "Image") -> bytes:
    """For a copy that is upright already."""
    with suppress(*DAMAGE):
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

    def strips() -> Iterator["NDArray[np.float64]"]:
        rows = max(1, _LEVELS_AT_ONCE // image.width)
        for top in range(0, image.height, rows):
            box = 0, top, image.width, min(top + rows, image.height)
            yield np.array(image.crop(box), np.float64)

    black, white = np.inf, -np.inf
    for levels in strips():
        finite = levels[np.isfinite(levels)]
        black, white = finite.min(initial=black), finite.max(initial=white)
    scales = (1, 255, 65535) if image.mode.startswith("I;16") else (1, 255)
    if black >= 0 and white <= scales[-1]:
        black, white = 0, next(full for full in scales if white <= full)
    elif black == white:
        black, white = sorted((0, white))
    stretched = ((levels - black) * (255 / (white - black)) for levels in strips())
    rounded = (np.nan_to_num(levels, posinf=255, neginf=0).round() for levels in stretched)
    return fromarray(np.concatenate([levels.astype(np.uint8) for levels in rounded]))


def _scaled(image: "Image") -> "Image":
    from PIL.Image import Resampling

    scale = min(1, math.sqrt(MODEL_PIXELS / math.prod(image.size)), _LONGEST_SIDE / max(image.size))
    width, height = (max(1, int(side * scale)) for side in image.size)
    return image.resize((width, height), Resampling.LANCZOS, reducing_gap=1.5)


def _is_pale_cutout(image: "Image") -> bool:
    """Such as white lettering on nothing, which would vanish on white."""
    from PIL.ImageStat import Stat

    if image.mode != "RGBA":
        return False
    visible = Stat(image.convert("L"), image.getchannel("A"))
    return visible.sum[0] > _PALE * visible.count[0]


def _opaque(image: "Image", backdrop: str) -> "Image":
    from PIL.Image import new

    sheet = new("RGB", image.size, backdrop)
    sheet.paste(image, mask=image if image.mode == "RGBA" else None)
    return sheet


def _encode(image: "Image", kind: str, **options: int | bytes) -> bytes:
    buffer = BytesIO()
    image.save(buffer, kind, icc_profile=None, **options)
    return buffer.getvalue()
