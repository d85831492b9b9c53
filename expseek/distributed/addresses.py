"""Keeps the login in a server's address out of messages, traces and logs."""

from base64 import b64encode
from urllib.parse import unquote, urlsplit


def without_login(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def login_headers(url: str) -> dict[str, str]:
    parts = urlsplit(url)
    if parts.username is None:
        return {}
    login = unquote(f"{parts.username}:{parts.password or ''}")
    return {"Authorization": f"Basic {b64encode(login.encode()).decode()}"}
