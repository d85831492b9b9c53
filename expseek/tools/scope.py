"""The run that a tool call belongs to, and the names of its images."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import uuid4

from expseek.errors import InputError
from expseek.tools.sandbox.pool import shared_pool

_IMAGE_NAME = re.compile(r"\W*(?:image[ _]?)?(\d{1,6})(?:\.\w+)?\W*", re.I)
_current: ContextVar["RunScope | None"] = ContextVar("run_scope", default=None)


class RunScope:
    """`images` is a copy of the given references, to which tools append each new one they show."""

    def __init__(self, key: str, images: list[str], *, has_run_code: bool = False) -> None:
        self.key, self.images, self.has_run_code = key, list(images), has_run_code
        self._naming = threading.Lock()

    def named_images(self) -> dict[str, str]:
        return {image_name(position): image for position, image in enumerate(self.images)}

    def name(self, reference: str) -> str:
        """What the model calls this image. One that the run already has keeps its name."""
        with self._naming:
            if reference not in self.images:
                self.images.append(reference)
            return image_name(self.images.index(reference))

    def find(self, name: str) -> str:
        number = int(match[1]) if (match := _IMAGE_NAME.fullmatch(name)) else 0
        if not 1 <= number <= len(self.images):
            raise InputError(f"no such image; there is {', '.join(self.named_images()) or 'none'}")
        return self.images[number - 1]


def image_name(position: int) -> str:
    return f"image_{position + 1}"


@contextmanager
def in_run(scope: RunScope) -> Iterator[None]:
    token = _current.set(scope)
    try:
        yield
    finally:
        _current.reset(token)


def end_run(key: str) -> None:
    """Free the run's interpreter and its folder, if it has them."""
    shared_pool().end(key)


@contextmanager
def current_run() -> Iterator[RunScope]:
    """A call outside any run is a run of its own."""
    if scope := _current.get():
        yield scope
        return
    scope = RunScope(uuid4().hex, [])
    try:
        yield scope
    finally:
        end_run(scope.key)
