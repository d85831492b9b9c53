"""Sends each run to the least busy LangGraph server, and to another if that one fails."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from expseek.errors import ServiceError
from expseek.evaluation.server import RunError, Server, UnreachableError
from expseek.graph.parcels import Parcel
from expseek.settings import Settings

_REST_SECONDS = 30
_TRIES_TO_REACH = 2  # A server may be back by the time that the others have failed.

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class _Member:
    server: Server
    running: int = 0
    started: int = 0
    rests_until: float = 0


class Fleet:
    def __init__(self, settings: Settings) -> None:
        self._members = [_Member(Server(url, settings)) for url in dict.fromkeys(settings.server)]
        self._lock = threading.Lock()
        self._is_stopped = False

    def run(
        self,
        input: dict[str, Any],
        context: dict[str, Any],
        fault_of: Callable[[Parcel], str | None],
    ) -> Parcel:
        """The first result with no fault, or else the last. Only a RunError spares the job."""
        left, tries = list(self._members), Counter[_Member]()
        faulty: Parcel | None = None
        failures: dict[_Member, Exception] = {}
        while left:
            with self._least_busy(left, tries) as member:
                left.remove(member)
                tries[member] += 1
                try:
                    parcel = member.server.run(input, context)
                except (RunError, UnreachableError) as error:
                    failures[member] = error
                    if isinstance(error, UnreachableError) and tries[member] < _TRIES_TO_REACH:
                        left.append(member)
                    self._rest(member, str(error))
                    continue
            if not (fault := fault_of(parcel)):
                return parcel
            faulty = parcel
            self._rest(member, f"a run on {member.server.url} met an outage ({fault})")
        if faulty:
            return faulty
        for failure in failures.values():
            if isinstance(failure, RunError):
                raise failure
        raise ServiceError(
            f"no server answers ({'; '.join(map(str, failures.values()))}): start one, and run "
            "this again to go on from the finished runs"
        )

    def stop(self) -> None:
        """Cancels the runs in flight, and starts no more."""
        self._is_stopped = True
        for member in self._members:
            member.server.stop()

    @contextmanager
    def _least_busy(self, members: list[_Member], tries: Counter[_Member]) -> Iterator[_Member]:
        if self._is_stopped:
            raise CancelledError
        with self._lock:
            now = time.monotonic()
            member = min(
                members, key=lambda m: (tries[m], m.rests_until > now, m.running, m.started)
            )
            member.running += 1
            member.started += 1
        try:
            yield member
        finally:
            with self._lock:
                member.running -= 1

    def _rest(self, member: _Member, trouble: str) -> None:
        """A server that fails quickly is never busy, and would otherwise draw every run."""
        with self._lock:
            if len(self._members) > 1 and not (member.rests_until or self._is_stopped):
                logger.warning("%s; such runs go to the other servers", trouble)
            member.rests_until = time.monotonic() + _REST_SECONDS
