"""Reads and checks the values of options, as a flag or a variable spells them."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, SecretStr
from pydantic_settings import NoDecode

StepKind = Literal["process", "answer"]
STEP_KINDS: tuple[StepKind, ...] = ("process", "answer")


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    plain = url.isprintable() and " " not in url
    if parts.scheme not in ("http", "https") or not (parts.hostname and plain) or parts.port == 0:
        raise ValueError("expected an address that starts with http:// or https://")
    return url.rstrip("/")


def existing(path: Path) -> Path:
    """Absolute, with its links kept: they may be pointed elsewhere while a program runs."""
    whole = path.expanduser().absolute()
    if not whole.exists():
        raise ValueError(f"{path} does not exist")
    base = next((part for part in (whole, *whole.parents) if part.name == ".."), None)
    return base.resolve() / whole.relative_to(base) if base else whole


def _folder(path: Path) -> Path:
    if path.expanduser().is_file():
        raise ValueError(f"{path} is a file, not a folder")
    return path.expanduser().resolve()


def _named(value: Any) -> Any:
    if isinstance(value, str) and not value.strip():
        raise ValueError("the path is empty")
    return value


def _key(secret: SecretStr | None) -> SecretStr | None:
    key = secret.get_secret_value().strip() if secret else ""
    if not (key.isascii() and key.isprintable()):
        raise ValueError("the key has a line break or a character that is not ASCII")
    return SecretStr(key) if key else None


def _items(value: Any) -> list[str]:
    parts = [value] if isinstance(value, str) else value
    if not isinstance(parts, list | tuple):
        raise ValueError("expected text or a list of texts")
    return [item for part in parts for item in str(part).replace(",", " ").split()]


def _read_hosts(value: Any) -> list[str]:
    hosts = _items(value)
    for host in hosts:
        parts = urlsplit(f"//{host}")
        if parts.netloc != host or not parts.hostname or parts.port == 0:
            raise ValueError(f"expected HOST or HOST:PORT, not {host!r}")
    return hosts


def _read_bands(value: Any) -> dict[str, tuple[float, float]]:
    if not isinstance(value, dict):
        value = dict(item.lower().partition("=")[::2] for item in _items(value))
    return {kind: _read_band(kind, limits) for kind, limits in value.items()}


def _read_band(kind: str, limits: Any) -> tuple[float, float]:
    usage = "expected process=LO:HI or answer=LO:HI, such as answer=0.2:0.4"
    try:
        lower, upper = map(float, limits.split(":") if isinstance(limits, str) else limits)
    except (TypeError, ValueError):
        raise ValueError(usage) from None
    if kind not in STEP_KINDS or not math.isfinite(lower + upper):
        raise ValueError(usage)
    if lower > upper:
        raise ValueError(f"the {kind} band is reversed: write {kind}={upper:g}:{lower:g}")
    return lower, upper


Url = Annotated[str, AfterValidator(_web_address)]
Urls = Annotated[tuple[Url, ...], NoDecode, BeforeValidator(_items)]
Hosts = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_read_hosts)]
GivenBands = Annotated[dict[StepKind, tuple[float, float]], NoDecode, BeforeValidator(_read_bands)]
Key = Annotated[SecretStr | None, AfterValidator(_key)]
ExistingPath = Annotated[Path, BeforeValidator(_named), AfterValidator(existing)]
Folder = Annotated[Path, BeforeValidator(_named), AfterValidator(_folder)]
