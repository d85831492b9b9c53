"""Puts named images into a message."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from expseek.images import ImageStore
from expseek.records import Run, Step, run_images

PLACEHOLDER = "<image>"
Content = str | list[str | dict[Any, Any]]


class Picture(NamedTuple):
    name: str
    url: str


def pictures_of(
    store: ImageStore, wanted: Sequence[str], run: Run, steps: Sequence[Step] = ()
) -> list[Picture]:
    """Named by their place among all the images of the run, as the tools know them."""
    known = run_images(run, steps) if wanted else []
    return [Picture(f"image_{known.index(ref) + 1}", store.data_url(ref)) for ref in wanted]


def with_pictures(text: str, pictures: Sequence[Picture]) -> Content:
    """Each picture takes the place of the next placeholder; those left over come first."""
    if not pictures:
        return text
    parts = text.split(PLACEHOLDER, len(pictures))
    parts[-1] = parts[-1].replace(PLACEHOLDER, "")
    placed = len(parts) - 1
    befores = [""] * (len(pictures) - placed) + parts[:-1]
    blocks: list[str | dict[Any, Any]] = []
    for before, picture in zip(befores, [*pictures[placed:], *pictures[:placed]], strict=True):
        blocks.append({"type": "text", "text": f"{before}[{picture.name}]"})
        blocks.append({"type": "image_url", "image_url": {"url": picture.url}})
    if parts[-1].strip():
        blocks.append({"type": "text", "text": parts[-1]})
    return blocks
