"""Finds slips in the environment and in `.env`, which would otherwise pass unnoticed.

A lost `EXPSEEK_DOCS`, for one, would send a private question to a search service.
"""

import os
import re
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path

from dotenv.parser import parse_stream

from expseek.errors import InputError

PREFIX = "EXPSEEK_"
ENV_FILE = Path(".env")
ENCODING = "utf-8-sig"

_OURS = re.compile(rf"(?im)^[^#\n]*?\b({PREFIX}\w+|(?:OPENAI|TAVILY)_(?:API_KEY|BASE_URL))")
_ALIKE = 0.8
# Kubernetes sets these in every pod, for a service with a name such as expseek-guide-model.
_SERVICE_LINK = re.compile(r"(^|_)(service_host|port)(_|$)")
_MEANS_DOCS = re.compile(r"doc(ument)?s?(_(dir|folder|path))?")
_MEANS_NO_TRACES = re.compile(r"(no_)?trac(es?|ing)")


def check_variables(options: Collection[str]) -> None:
    """Other programs share both, so only a name that is close to one of ours is refused."""
    for name in variables():
        option = name.removeprefix(PREFIX).lower()
        if option not in options and (meant := _meant(option, options)):
            raise InputError(f"{name} is not a setting: did you mean {PREFIX}{meant.upper()}?")


def _meant(name: str, options: Collection[str]) -> str | None:
    if _SERVICE_LINK.search(name):
        return None
    if _MEANS_DOCS.fullmatch(name):
        return "docs"
    if _MEANS_NO_TRACES.fullmatch(name):
        return "save_traces=0"
    if name.removeprefix("no_") in options:
        return f"{name.removeprefix('no_')}=0"
    candidates = [option for option in options if option[0] == name[:1]]
    return next(iter(get_close_matches(name, candidates, 1, _ALIKE)), None)


def variables() -> dict[str, str]:
    """Those of ours that have a value."""
    given = [*_in_file(), *os.environ.items()]
    return {k.upper(): value for k, value in given if value and k.upper().startswith(PREFIX)}


def _in_file() -> list[tuple[str, str]]:
    if not ENV_FILE.is_file():
        return []
    try:
        with ENV_FILE.open(encoding=ENCODING) as file:
            lines = list(parse_stream(file))
    except UnicodeDecodeError:
        raise InputError(f"{ENV_FILE} is not UTF-8 text: save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read {ENV_FILE}: {error.strerror}") from None
    for line in lines:
        ours = _OURS.search(line.original.string)
        is_passed_on = (line.key or "") in os.environ  # Docker reads a bare name so.
        if ours and line.value is None and not is_passed_on:
            raise InputError(f"{ENV_FILE}: write {ours[1]}=VALUE, and close any quotes")
    return [(line.key, line.value) for line in lines if line.key and line.value]
