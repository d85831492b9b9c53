"""A page as the tools hold it, and how its text is decoded and tidied."""

import re
import unicodedata
from typing import TypedDict

from expseek.text import clip, one_line, storable

_TITLE_CHARS = 120
UNTYPED = ("", "application/octet-stream", "binary/octet-stream")
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x01-\x08\x0e-\x1f\x7f\xad\u200b\ufeff\ufffe]")
_PILED_SIGNS = re.compile(r"[^\x00-\u02ff\w]{32,}")
_INNER_SPACES = re.compile(r"(?<=\S)[^\S\n]{2,}|\xa0")


class Page(TypedDict):
    """`margins` are the lines outside the main text; `links` maps addresses to their labels."""

    title: str
    text: str
    margins: list[str]
    links: dict[str, str]


def text_page(text: str, title: str = "") -> Page:
    return Page(title=tidy_title(title), text=tidy(text), margins=[], links={})


def tidy(text: str) -> str:
    """With one kind of line end, and without invisible characters or runs of space."""
    text = _PILED_SIGNS.sub(_without_marks, _INVISIBLE.sub("", storable(text)))
    text = unicodedata.normalize("NFC", text)
    text = "\n".join(line.rstrip() for line in text.splitlines())
    return re.sub(r"\n{3,}", "\n\n", _INNER_SPACES.sub(" ", text)).strip()


def _without_marks(signs: re.Match[str]) -> str:
    """Normalising takes time in the square of the number of accents on one letter."""
    return "".join(sign for sign in signs[0] if unicodedata.category(sign)[0] != "M")


def tidy_title(title: str) -> str:
    return clip(one_line(tidy(title)), _TITLE_CHARS)


def decode(body: bytes, content_type: str) -> str:
    """A `<meta charset>` counts only in markup. In other text it is an example."""
    from w3lib.encoding import html_to_unicode, to_unicode

    kind = media_type(content_type)
    if kind in UNTYPED or "html" in kind or "xml" in kind or b"<" not in body:
        return html_to_unicode(content_type, body)[1]
    return to_unicode(body, html_to_unicode(content_type, body.replace(b"<", b" "))[0])


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()
