"""Sends each run to the least busy LangGraph server, and to another if that one fails."""

import logging
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, cast
from weakref import WeakSet

import httpx2

from expseek.distributed.addresses import login_headers, without_login
from expseek.errors import InputError, ServiceError
from expseek.graph.serving import MismatchError, Parcel
from expseek.settings import Settings
from expseek.text import clip, one_line

_REST_SECONDS = 30
_TRIES_TO_REACH = 2  # A server may be back by the time that the others have failed.

logger = logging.getLogger(__name__)

_GRAPH = "expseek"
_HEARTBEAT_SECONDS = 5  # A server sends one that often for as long as a run waits or works.
_REFUSALS = {
    401: "it wants a key: set EXPSEEK_SERVER_API_KEY",
    403: "it refuses the key: check EXPSEEK_SERVER_API_KEY",
    404: f"it serves no graph named {_GRAPH}",
    405: "it is not a LangGraph server",
    422: f"it serves no graph named {_GRAPH}, or another version of it",
}


@dataclass(eq=False)
class _Member:
    server: "Server"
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


class RunError(Exception):
    """One task has failed, and the others may go on."""

    def __init__(self, failure: InputError | ServiceError) -> None:
        super().__init__(str(failure))
        self.failure = failure


class UnreachableError(Exception):
    """The server has failed, through no fault of the task."""


class Server:
    """Runs the graph, and sorts its failures by what the job should do."""

    def __init__(self, url: str, settings: Settings) -> None:
        self.url = without_login(url)
        self._lock = threading.Lock()
        self._sockets: WeakSet[socket.socket] = WeakSet()
        self._is_stopped = False
        headers = login_headers(url)
        if settings.server_api_key:
            headers["x-api-key"] = settings.server_api_key.get_secret_value()
        # The SDK's client would send LANGSMITH_API_KEY, and retry a dead server for a minute.
        self._client = httpx2.Client(
            base_url=self.url,
            headers=headers,
            timeout=settings.timeout + _HEARTBEAT_SECONDS,
            limits=httpx2.Limits(max_keepalive_connections=0),
            event_hooks={"response": [self._on_response]},
        )

    def run(self, input: dict[str, Any], context: dict[str, Any]) -> Parcel:
        """An InputError means that the server does not fit the job."""
        run = {
            "assistant_id": _GRAPH,
            "input": input,
            "context": context,
            "stream_mode": "custom",
            "on_disconnect": "cancel",
        }
        try:
            with self._client.sse(
                "/runs/stream", method="POST", json=run, max_event_size=None
            ) as stream:
                stream.response.raise_for_status()
                events: dict[str, Any] = {part.event: part.json() for part in stream if part.data}
        except httpx2.HTTPStatusError as error:
            raise self._refusal(error.response.status_code) from None
        except (httpx2.HTTPError, ValueError) as error:
            raise UnreachableError(f"{self.url}: {str(error) or type(error).__name__}") from None
        if reported := events.get("error"):
            raise self._failure(reported.get("error"), reported.get("message", ""))
        if "custom" not in events:
            raise UnreachableError(f"{self.url} did not finish the run")
        return cast(Parcel, events["custom"])

    def stop(self) -> None:
        """Hangs up, which cancels the runs. Closing the client would wake no thread that waits."""
        with self._lock:
            self._is_stopped = True
            for connection in self._sockets:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def _on_response(self, response: httpx2.Response) -> None:
        with self._lock:
            self._sockets.add(response.extensions["network_stream"].get_extra_info("socket"))
        if self._is_stopped:
            self.stop()

    def _refusal(self, status: int) -> Exception:
        if status in _REFUSALS:
            return InputError(f"--server {self.url}: {_REFUSALS[status]}")
        cause = f"{self.url} answered HTTP {status}"
        return UnreachableError(cause) if status >= 500 else RunError(ServiceError(cause))

    def _failure(self, kind: str, message: str) -> Exception:
        """A server names the class of any error, but hides the message of most."""
        message = clip(one_line(message), 500)
        if kind == MismatchError.__name__:
            return InputError(
                f"--server {self.url} does not fit this job: {message}. Give the job and its "
                "servers the same models, documents, limits and --chroma-url"
            )
        if kind == InputError.__name__:
            return RunError(InputError(f"{self.url}: {message}"))
        return RunError(ServiceError(f"a run failed on {self.url} ({kind}): its log says why"))
