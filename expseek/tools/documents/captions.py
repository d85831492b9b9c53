"""What a Markdown or HTML document says about the pictures that it shows."""

import posixpath
import re
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from expseek.text import clip, one_line
from expseek.tools.documents.files import content_type
from expseek.tools.pages import decode, tidy

if TYPE_CHECKING:
    from lxml.html import HtmlElement

MAX_CAPTIONED_CHARS = 1_000_000
MAX_CAPTIONS = 2000
_CAPTION_CHARS = 300
_SHOWS_PICTURES = re.compile(rb"!\[|<img", re.I)
# In order of preference: a figure's caption, the picture's paragraph, the next, and the last one.
_NEARBY = (
    "ancestor::figure[1]//figcaption",
    "ancestor::*[self::p or self::li or self::td][1]",
    "(. | ancestor::p[1] | parent::a)/following-sibling::*[1][self::p][not(.//img)]",
    "(. | ancestor::p[1] | parent::a)/preceding-sibling::*[1][not(.//img)]",
)


def find_captions(body: bytes, name: str) -> list[tuple[str, str]]:
    """Each picture's path within the documents, with its alt text and the words nearest to it."""
    if not content_type(name).startswith("text/") or not _SHOWS_PICTURES.search(body):
        return []
    from lxml import html
    from markdown_it import MarkdownIt

    source = tidy(decode(body, content_type(name))[:MAX_CAPTIONED_CHARS])
    if content_type(name) != "text/html":
        source = MarkdownIt().enable("table").render(source)
    tree = html.document_fromstring(f"<br>{source}".encode(), html.HTMLParser(encoding="utf-8"))
    captions = []
    for picture in islice(tree.iter("img"), MAX_CAPTIONS):
        with suppress(ValueError):
            address = urlsplit(picture.get("src", ""))
            if not address.scheme and not address.netloc:
                path = posixpath.join(posixpath.dirname(name), unquote(address.path))
                captions.append((posixpath.normpath(path).lstrip("/"), _caption(picture)))
    return captions


def _caption(picture: "HtmlElement") -> str:
    nearby = (picture.xpath(f"substring(normalize-space({path}), 1, 999)") for path in _NEARBY)
    parts = [picture.get("alt", ""), picture.get("title", ""), next(filter(str.strip, nearby), "")]
    return clip("; ".join(dict.fromkeys(filter(None, map(one_line, parts)))), _CAPTION_CHARS)
