"""Sends each run to the least busy LangGraph server, and to another if that one fails."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import httpx

from expseek.errors import InputError, ServiceError
from expseek.graph.expectations import MismatchError
from expseek.settings import Settings
from expseek.text import clip, one_line

if TYPE_CHECKING:
    from langgraph_sdk.client import SyncLangGraphClient

_GRAPH = "expseek"
_REST_SECONDS = 30
_HEARTBEAT_SECONDS = 5  # A server sends one that often for as long as a run waits or works.
_REFUSALS = {
    401: "it wants a key: set EXPSEEK_SERVER_API_KEY",
    403: "it refuses the key: check EXPSEEK_SERVER_API_KEY",
    404: f"it serves no graph named {_GRAPH}",
    405: "it is not a LangGraph server",
    422: f"it serves no graph named {_GRAPH}, or another version of it",
}

logger = logging.getLogger(__name__)


class RunError(Exception):
    """One task has failed, and the others may go on."""

    def __init__(self, failure: InputError | ServiceError) -> None:
        super().__init__(str(failure))
        self.failure = failure


class _UnreachableError(Exception):
    pass


@dataclass(eq=False)
class _Server:
    url: str
    client: "SyncLangGraphClient"
    running: int = 0
    started: int = 0
    rests_until: float = 0


class Fleet:
    def __init__(self, settings: Settings) -> None:
        urls = dict.fromkeys(settings.server)
        self._servers = [_Server(url, _client(url, settings)) for url in urls]
        self._lock = threading.Lock()

    def run(self, input: dict[str, Any], context: dict[str, Any]) -> dict[str, Any]:
        """The final state. Any error but a RunError ends the job."""
        untried, failures = list(self._servers), list[Exception]()
        while untried:
            with self._least_busy(untried) as server:
                untried.remove(server)
                try:
                    return _final_state(server, input, context)
                except (RunError, _UnreachableError) as error:
                    failures.append(error)
                    self._rest(server, error, others=bool(untried))
        for failure in failures:
            if isinstance(failure, RunError):
                raise failure
        raise ServiceError(
            f"no server answers ({'; '.join(map(str, failures))}): start one, and run this "
            "again to go on from the finished runs"
        )

    @contextmanager
    def _least_busy(self, servers: list[_Server]) -> Iterator[_Server]:
        with self._lock:
            now = time.monotonic()
            server = min(servers, key=lambda s: (s.rests_until > now, s.running, s.started))
            server.running += 1
            server.started += 1
        try:
            yield server
        finally:
            with self._lock:
                server.running -= 1

    def _rest(self, server: _Server, error: Exception, *, others: bool) -> None:
        """A server that fails quickly is never busy, and would otherwise draw every run."""
        with self._lock:
            if others and not server.rests_until:
                logger.warning("%s; its runs go to the other servers", error)
            server.rests_until = time.monotonic() + _REST_SECONDS


def _final_state(server: _Server, input: dict[str, Any], context: dict[str, Any]) -> dict[str, Any]:
    try:
        state = server.client.runs.wait(
            None,
            _GRAPH,
            input=input,
            context=context,
            on_disconnect="cancel",
            raise_error=False,
        )
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        if status in _REFUSALS:
            raise InputError(f"--server {server.url}: {_REFUSALS[status]}") from None
        cause = f"{server.url} answered HTTP {status}"
        raise _UnreachableError(cause) if status >= 500 else RunError(ServiceError(cause)) from None
    except (httpx.HTTPError, ValueError) as error:
        raise _UnreachableError(f"{server.url}: {str(error) or type(error).__name__}") from None
    if not isinstance(state, dict):
        raise _UnreachableError(f"{server.url} sent no result")
    if reported := state.get("__error__"):
        raise _failure(server.url, reported.get("error"), reported.get("message", ""))
    if not (state.get("stop_reason") and state.get("run")):
        raise _UnreachableError(f"{server.url} did not finish the run")
    return state


def _failure(url: str, kind: str, message: str) -> Exception:
    """A server names the class of any error, but hides the message of most."""
    message = clip(one_line(message), 500)
    if kind == MismatchError.__name__:
        return InputError(
            f"--server {url} does not fit this job: {message}. Give the job and its servers the "
            "same --model, --guide-model, --docs and --chroma-url"
        )
    if kind == InputError.__name__:
        return RunError(InputError(f"{url}: {message}"))
    return RunError(ServiceError(f"a run failed on {url} ({kind}): its log says why"))


def _client(url: str, settings: Settings) -> "SyncLangGraphClient":
    """`get_sync_client` would send LANGSMITH_API_KEY, and retry a dead server for a minute."""
    from langgraph_sdk.client import SyncLangGraphClient

    key = settings.server_api_key
    return SyncLangGraphClient(
        httpx.Client(
            base_url=url,
            headers={"x-api-key": key.get_secret_value()} if key else {},
            timeout=settings.timeout + _HEARTBEAT_SECONDS,
            limits=httpx.Limits(max_keepalive_connections=0),
            event_hooks={"response": [_forget_location]},
        )
    )


def _forget_location(response: httpx.Response) -> None:
    """The SDK would try to rejoin there a run that ended with its connection."""
    response.headers.pop("location", None)
