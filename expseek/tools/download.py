"""Fetches a web page or an image within limits of address, size and time."""

import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from http.client import HTTPException
from urllib.parse import quote

import httpx
from urllib3 import BaseHTTPResponse
from urllib3.connection import HTTPConnection
from urllib3.exceptions import HTTPError

from expseek.errors import InputError
from expseek.tools.addresses import checked_addresses
from expseek.tools.pages import Page, may_be_pdf, read_page

MAX_SECONDS = 15.0
MAX_PAGE_MB = 10
MAX_PDF_MB = 50
MAX_IMAGE_MB = 30
MAX_REDIRECTS = 8
_CONNECT_SECONDS = 5.0
_PORTS = {"http": 80, "https": 443}
_PAGE_TYPES = "text/html,application/pdf,text/*;q=0.9,*/*;q=0.8"
_IMAGE_TYPES = "image/jpeg,image/png,image/webp,*/*;q=0.5"
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; expseek)",
    "Accept-Encoding": "gzip, deflate",
    "Connection": "close",
}


def fetch_page(address: str, allowed_hosts: Sequence[str]) -> Page:
    """Raises InputError, with the cause, for whatever keeps the page from being read."""

    def megabytes(content_type: str) -> int:
        return MAX_PDF_MB if may_be_pdf(content_type) else MAX_PAGE_MB

    return read_page(*_fetch(address, allowed_hosts, _PAGE_TYPES, megabytes))


def fetch_image(address: str, allowed_hosts: Sequence[str]) -> bytes:
    return _fetch(address, allowed_hosts, _IMAGE_TYPES, lambda _: MAX_IMAGE_MB)[0]


def _fetch(
    address: str, allowed_hosts: Sequence[str], accept: str, megabytes: Callable[[str], int]
) -> tuple[bytes, str, str]:
    """The body, its content type, and the address that redirects led to."""
    deadline = time.monotonic() + MAX_SECONDS
    url = _follow(httpx.URL(), address)
    for _ in range(MAX_REDIRECTS + 1):
        with _response(url, allowed_hosts, accept, deadline) as response:
            location = response.get_redirect_location()
            content_type = response.headers.get("Content-Type", "")
            body = b"" if location else _body(response, megabytes(content_type))
        if not location:
            return body, content_type, str(url)
        # Headers are read as Latin-1; this restores the bytes that the server sent.
        url = _follow(url, quote(location, safe="%/:?#[]@!$&'()*+,;=", encoding="latin-1"))
    raise InputError(f"refused: more than {MAX_REDIRECTS} redirects")


def _follow(base: httpx.URL, address: str) -> httpx.URL:
    try:
        url = base.join(address)
        is_valid = url.host and 0 <= (url.port or 0) < 2**16
    except (httpx.InvalidURL, ValueError):
        raise InputError("not a valid web address") from None
    if url.scheme not in _PORTS:
        raise InputError("refused: only http and https addresses can be visited")
    if not is_valid:
        raise InputError("not a valid web address")
    return url


@contextmanager
def _response(
    url: httpx.URL, allowed_hosts: Sequence[str], accept: str, deadline: float
) -> Iterator[BaseHTTPResponse]:
    host, port = url.raw_host.decode(), url.port or _PORTS[url.scheme]
    addresses = checked_addresses(host, port, allowed_hosts)
    try:
        with (
            _connect(addresses, port, deadline) as plain,
            _cut_off(plain, deadline),
            closing(HTTPConnection(host, port, timeout=MAX_SECONDS + 1)) as connection,
        ):
            is_secure = url.scheme == "https"
            connection.sock = (
                _tls().wrap_socket(plain, server_hostname=host) if is_secure else plain
            )
            headers = {"Host": url.netloc.decode(), "Accept": accept, **_HEADERS}
            connection.request("GET", url.raw_path.decode(), headers=headers, preload_content=False)
            with connection.getresponse() as response:
                yield response
    except ssl.SSLCertVerificationError:
        raise InputError("refused: the site's certificate is not valid") from None
    except (OSError, HTTPError, HTTPException):
        raise InputError("the site cannot be reached, or its reply broke off") from None


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _connect(addresses: list[str], port: int, deadline: float) -> socket.socket:
    for address in addresses:
        if (seconds := min(_CONNECT_SECONDS, deadline - time.monotonic())) > 0:
            with suppress(OSError):
                return socket.create_connection((address, port), seconds)
    raise ConnectionError


@contextmanager
def _cut_off(connection: socket.socket, deadline: float) -> Iterator[None]:
    """Timeouts restart with each byte, so a dripping reply has to be ended from outside."""
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        with suppress(OSError):
            handle.shutdown(socket.SHUT_RDWR)

    with connection.dup() as handle:
        timer = threading.Timer(deadline - time.monotonic(), expire)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            if expired.is_set():
                raise InputError(f"refused: it took more than {MAX_SECONDS:g} s") from None


def _body(response: BaseHTTPResponse, megabytes: int) -> bytes:
    if not 200 <= response.status < 300:
        raise InputError(f"the site answered HTTP {response.status}")
    too_large = InputError(f"refused: it is larger than {megabytes} MB")
    if (response.length_remaining or 0) > megabytes * 10**6:
        raise too_large
    body = bytearray()
    for part in response.stream(2**16, decode_content=True):  # Inflates one part at a time.
        body += part
        if len(body) > megabytes * 10**6:
            raise too_large
    return bytes(body)
