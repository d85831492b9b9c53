"""Whatever the code shows becomes a file in its folder, where the parent finds it."""

import sys
from collections.abc import Iterator
from typing import Any

from PIL import Image

__all__ = [
    "Image",
    "begin",
    "display",
    "drop_open_figures",
    "next_file",
    "show",
    "show_open_figures",
]

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_QUICKLY_COMPRESSED_PIXELS = 2_000_000
_files: Iterator[str] = iter(())


def begin(most_images: int) -> None:
    """Start a call. One image too many is kept, so that the parent can say that some were not."""
    global _files
    _files = (f".shown-{number}.png" for number in range(most_images + 1))
    Image.MAX_IMAGE_PIXELS = None
    Image.Image.show = _show_image  # type: ignore[method-assign, assignment]


def next_file() -> str | None:
    return next(_files, None)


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
        from .plots import show_figure

        show_figure(value)
        return True
    return False


def show_open_figures() -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        from .plots import show_figure

        for number in pyplot.get_fignums():
            show_figure(pyplot.figure(number))


def drop_open_figures() -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def _show_image(image: Image.Image, title: str | None = None) -> None:
    if file := next_file():
        level = 1 if image.width * image.height > _QUICKLY_COMPRESSED_PIXELS else -1
        if image.mode in ("I", "F"):
            image.save(file, "TIFF")
        else:
            plain = image if image.mode in _PNG_MODES else image.convert("RGB")
            plain.save(file, compress_level=level)
