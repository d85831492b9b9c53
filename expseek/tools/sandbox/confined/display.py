"""Whatever the code shows becomes a file in its folder, where the parent finds it."""

import hashlib
import sys
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from PIL import Image

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_QUICKLY_COMPRESSED_PIXELS = 2_000_000
_files: Iterator[str] = iter(())
# How each figure looked when it was last saved, and the bytes of that file.
_saved: WeakKeyDictionary["Figure", tuple[bytes, bytes]] = WeakKeyDictionary()


def begin(most_images: int) -> None:
    """Start a call. One image too many is kept, so that the parent can say that some were not."""
    global _files
    _files = (f".shown-{number}.png" for number in range(most_images + 1))
    Image.MAX_IMAGE_PIXELS = None
    Image.Image.show = _show_image  # type: ignore[method-assign, assignment]


def display(*values: object) -> None:
    for value in values:
        if not show(value):
            print(value)


def show(value: Any) -> bool:
    """Whether it is an image, a figure or a list of images, which are then shown."""
    images = value if isinstance(value, list | tuple) else [value]
    if images and all(isinstance(image, Image.Image) for image in images):
        for image in images:
            _show_image(image)
        return True
    if (figures := sys.modules.get("matplotlib.figure")) and isinstance(value, figures.Figure):
        show_figure(value)
        return True
    return False


def show_open_figures() -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        for number in pyplot.get_fignums():
            show_figure(pyplot.figure(number))


def drop_open_figures() -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def show_figure(figure: "Figure") -> None:
    from matplotlib import pyplot

    pyplot.close(figure)
    if file := next(_files, None):
        looks, data = _saved.pop(figure, (None, b""))
        if looks and looks == _looks(figure):
            Path(file).write_bytes(data)  # The parent takes files with the same bytes as one.
        else:
            figure.savefig(file, bbox_inches="tight")


def note_saved(figure: "Figure", file: Path) -> None:
    _saved[figure] = _looks(figure), file.read_bytes()


def _looks(figure: "Figure") -> bytes:
    pixels = BytesIO()
    figure.savefig(pixels, format="raw")
    return hashlib.sha256(pixels.getbuffer()).digest()


def _show_image(image: Image.Image, title: str | None = None) -> None:
    if file := next(_files, None):
        level = 1 if image.width * image.height > _QUICKLY_COMPRESSED_PIXELS else -1
        if image.mode in ("I", "F"):
            image.save(file, "TIFF")
        else:
            plain = image if image.mode in _PNG_MODES else image.convert("RGB")
            plain.save(file, compress_level=level)
