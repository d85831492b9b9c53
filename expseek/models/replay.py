"""A model whose replies are kept, so that the same request is never paid for twice."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

from expseek.models import meter
from expseek.models.model import Model
from expseek.models.request import Reply, Request


class Memory(Protocol):
    def __call__(
        self, key: object, compute: Callable[[], Any], keep: Callable[[Any], bool] = ...
    ) -> Any: ...


class ReplayingModel(Model):
    def __init__(self, model: Model, remember: Memory, calls_at_once: int) -> None:
        super().__init__(model.name, lambda: model.connection, model.address)
        self._remember = remember
        self._slots = threading.Semaphore(calls_at_once)

    def reply(self, request: Request) -> Reply:
        paid = False

        def call() -> dict[str, Any]:
            nonlocal paid
            with self._slots:
                paid, started = True, time.perf_counter()
                reply = Model.reply(self, request)
                return {"reply": reply, "seconds": time.perf_counter() - started}

        messages = [(message.type, message.content) for message in request.messages]
        options = vars(replace(request, messages=(), is_usable=None))
        usable = request.is_usable or (lambda reply: True)
        key = [self.name, self.address, messages, options]
        kept = self._remember(key, call, lambda value: usable(value["reply"]))
        reply: Reply = kept["reply"]
        if not paid:
            meter.count(reply["usage"], replayed_seconds=kept["seconds"])
        return reply
