"""Fetches a web page or an image within limits of address, size and time."""

import base64
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any
from urllib.parse import quote, unquote_to_bytes, urlsplit

import httpx2

from expseek.errors import InputError
from expseek.images import ImageStore
from expseek.settings import Settings
from expseek.text import clip, one_line, storable
from expseek.tools.extraction import may_be_pdf, read_page
from expseek.tools.pages import Page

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

_NAT64 = ip_network("64:ff9b::/96")
_PROTOCOL_ASSIGNMENTS = ip_network("192.0.0.0/24")  # Older Pythons call most of it global.

_ADDRESS_CHARS = 100


def fetch_page(address: str, allowed_hosts: Sequence[str]) -> Page:
    """Raises InputError, with the cause, for whatever keeps the page from being read."""

    def megabytes(content_type: str) -> int:
        return MAX_PDF_MB if may_be_pdf(content_type) else MAX_PAGE_MB

    return read_page(*_fetch(address, allowed_hosts, _PAGE_TYPES, megabytes))


def load_image(store: ImageStore, address: str, settings: Settings) -> str:
    """The reference of the image at a `data:`, http or https URL, and never at a local path."""
    address = storable(address).strip()
    scheme = address.partition(":")[0].lower()
    if scheme == "data":
        return store.add(_embedded(address), "in the data: URL")
    name = one_line(clip(address, _ADDRESS_CHARS))
    try:
        if scheme not in ("http", "https"):
            raise InputError("give it as a data:, http or https URL")
        if not settings.uses_web:
            raise InputError("the web is off: give --web, or a data: URL")
        data = _fetch(address, settings.allow_host, _IMAGE_TYPES, lambda _: MAX_IMAGE_MB)[0]
    except InputError as error:
        raise InputError(f"cannot use the image {name}: {error}") from None
    return store.add(data, name)


def _embedded(address: str) -> bytes:
    header, _, payload = address.partition(",")
    data = unquote_to_bytes(payload)
    if not header.lower().endswith(";base64"):
        return data
    try:
        return base64.urlsafe_b64decode(data + b"==")  # Takes either alphabet, padded or not.
    except ValueError:
        raise InputError("cannot use the image in the data: URL: it is not valid base64") from None


def _fetch(
    address: str, allowed_hosts: Sequence[str], accept: str, megabytes: Callable[[str], int]
) -> tuple[bytes, str, str]:
    """The body, its content type, and the address that redirects led to."""
    deadline = time.monotonic() + MAX_SECONDS
    url = _follow(httpx2.URL(), address)
    for _ in range(MAX_REDIRECTS + 1):
        with _response(url, allowed_hosts, accept, deadline) as response:
            response.headers.encoding = "latin-1"
            location = response.headers["Location"] if response.has_redirect_location else ""
            content_type = response.headers.get("Content-Type", "")
            body = b"" if location else _body(response, megabytes(content_type))
        if not location:
            return body, content_type, str(url)
        # Headers are read as Latin-1; this restores the bytes that the server sent.
        url = _follow(url, quote(location, safe="%/:?#[]@!$&'()*+,;=", encoding="latin-1"))
    raise InputError(f"refused: more than {MAX_REDIRECTS} redirects")


def _follow(base: httpx2.URL, address: str) -> httpx2.URL:
    try:
        url = base.join(address)
        is_valid = url.host and 0 <= (url.port or 0) < 2**16
    except (httpx2.InvalidURL, ValueError):
        raise InputError("not a valid web address") from None
    if url.scheme not in _PORTS:
        raise InputError("refused: only http and https addresses can be visited")
    if not is_valid:
        raise InputError("not a valid web address")
    return url


@contextmanager
def _response(
    url: httpx2.URL, allowed_hosts: Sequence[str], accept: str, deadline: float
) -> Iterator[httpx2.Response]:
    """A bare transport follows no redirect, and takes no proxy or login from the environment."""
    host = url.raw_host.decode()
    addresses = _checked_addresses(host, url.port or _PORTS[url.scheme], allowed_hosts)
    headers = {"Host": url.netloc.decode(), "Accept": accept, **_HEADERS}
    try:
        with httpx2.HTTPTransport(verify=_tls()) as transport, ExitStack() as watching:

            def watch(event: str, facts: dict[str, Any]) -> None:
                if event == "connection.connect_tcp.complete":
                    connection = facts["return_value"].get_extra_info("socket")
                    watching.enter_context(_cut_off(connection, deadline))
                cause = facts["exception"].__cause__ if "exception" in facts else None
                if isinstance(cause, ssl.SSLCertVerificationError):
                    raise InputError("refused: the site's certificate is not valid")

            options = {"sni_hostname": host, "trace": watch}
            requests = (
                httpx2.Request("GET", url.copy_with(host=ip), headers=headers, extensions=options)
                for ip in addresses
            )
            yield _first_to_connect(transport, requests, deadline)
    except (OSError, httpx2.HTTPError, httpx2.InvalidURL):
        raise InputError("the site cannot be reached, or its reply broke off") from None


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def _first_to_connect(
    transport: httpx2.HTTPTransport, requests: Iterable[httpx2.Request], deadline: float
) -> httpx2.Response:
    for request in requests:
        if (seconds := min(_CONNECT_SECONDS, deadline - time.monotonic())) > 0:
            timeout = httpx2.Timeout(MAX_SECONDS + 1, connect=seconds)
            request.extensions["timeout"] = timeout.as_dict()
            with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                return transport.handle_request(request)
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


def _body(response: httpx2.Response, megabytes: int) -> bytes:
    if not response.is_success:
        raise InputError(f"the site answered HTTP {response.status_code}")
    too_large = InputError(f"refused: it is larger than {megabytes} MB")
    if int(response.headers.get("Content-Length", 0)) > megabytes * 10**6:
        raise too_large
    body = bytearray()
    try:
        for part in response.iter_bytes():  # Inflates one part at a time.
            body += part
            if len(body) > megabytes * 10**6:
                raise too_large
    except httpx2.DecodingError as error:
        # Some sites write on after a whole gzip stream. zlib expects a header only there.
        if not (body and "incorrect header check" in str(error)):
            raise
    return bytes(body)


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        inner = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if inner:
            return is_public(str(inner))
        if ip.is_site_local:
            return False
    return ip.is_global and not (ip.is_multicast or ip.is_reserved or ip in _PROTOCOL_ASSIGNMENTS)


def _checked_addresses(host: str, port: int, allowed_hosts: Sequence[str]) -> list[str]:
    """The IP addresses to connect to. Looking the host up again would allow DNS rebinding."""
    try:
        records = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InputError("there is no such host") from None
    addresses = list(dict.fromkeys(str(record[4][0]) for record in records))
    allowed = (urlsplit(f"//{entry}") for entry in allowed_hosts)
    is_allowed = any(entry.hostname == host and entry.port in (None, port) for entry in allowed)
    if not is_allowed and not all(map(is_public, addresses)):
        raise InputError(f"refused: {host} is a private address that --allow-host does not name")
    return addresses
