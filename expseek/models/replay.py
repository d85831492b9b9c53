"""A model whose replies are kept, so that the same request is never paid for twice."""

import re
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Protocol

from expseek.models import meter
from expseek.models.model import Model
from expseek.models.request import Reply, Request
from expseek.settings import LOCAL

Kind = Literal["rollouts", "calls", "web"]

_SHARD = re.compile(r"-of-\d{5}\.gguf$")


class Memory(Protocol):
    def __call__(
        self,
        key: object,
        compute: Callable[[], Any],
        keep: Callable[[Any], bool] = ...,
        kind: Kind = ...,
    ) -> Any: ...


def file_stamp(path: Path) -> list[int] | None:
    """Differs after any write."""
    try:
        found = path.stat()
    except (OSError, ValueError):
        return None
    return [found.st_size, found.st_mtime_ns, found.st_ctime_ns]


def weights_stamp(model: str) -> list[list[int] | None]:
    """Of the file or folder that a `local:` name stands for. A hub name keeps its download."""
    if not model.startswith(LOCAL):
        return []
    path = Path(model.removeprefix(LOCAL)).expanduser()
    shards = path.parent.glob(f"*-of-{path.name[-10:]}") if _SHARD.search(path.name) else [path]
    return [file_stamp(file) for file in sorted(path.iterdir() if path.is_dir() else shards)]


class ReplayingModel(Model):
    def __init__(self, model: Model, remember: Memory, calls_at_once: int) -> None:
        super().__init__(model.name, lambda: model.connection, model.address, model.given_size)
        self._remember = remember
        self._weights = weights_stamp(model.name)
        self._slots = threading.Semaphore(calls_at_once)

    def reply(self, request: Request) -> Reply:
        paid, slot = False, ExitStack()

        def call() -> dict[str, Any]:
            nonlocal paid
            slot.enter_context(self._slots)
            paid, started = True, time.perf_counter()
            reply = Model.reply(self, request)
            return {"reply": reply, "seconds": time.perf_counter() - started}

        messages = [(message.type, message.content) for message in request.messages]
        options = vars(replace(request, messages=(), fixed_prefix=(), is_usable=None))
        usable = request.is_usable or (lambda reply: True)
        key = [self.name, self.address, self._weights, messages, options]
        with slot:  # Held until the reply is stored, so that a kill loses only calls in flight.
            kept = self._remember(key, call, lambda value: usable(value["reply"]), "calls")
        reply: Reply = kept["reply"]
        if not paid:
            meter.count(reply["usage"], replayed_seconds=kept["seconds"])
        return reply
