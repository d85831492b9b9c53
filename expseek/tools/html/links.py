"""The links of a page, each with a label that tells it from the others."""

import re
from collections import defaultdict
from contextlib import suppress
from itertools import islice
from urllib.parse import urldefrag, urljoin, urlsplit

from lxml import html

from expseek.text import clip, one_line
from expseek.tools.html.text import text_of
from expseek.tools.pages import tidy

_LABEL_CHARS = 80
_PIECE_CHARS = 1000
_LONGEST_URL = 300
_UNREADABLE_FILE = re.compile(r"\.(?:jpe?g|png|gif|svg|webp|ico|css|js|zip|gz|exe|mp[34])$", re.I)


def links_of(tree: html.HtmlElement, address: str) -> dict[str, str]:
    """Every link, since menus are how an agent gets from a home page to the page it needs."""
    base = _absolute(address, tree.xpath("string(//base/@href)")) or address
    anchors: defaultdict[str, dict[str, html.HtmlElement]] = defaultdict(dict)
    for anchor in tree.iter("a", "area", "frame"):
        target = anchor.get("href") or anchor.get("src")
        url = _absolute(base, target) if target else None
        label = text_of(anchor) or one_line(anchor.xpath("string(@title | @name | .//@alt)"))
        if label and url and url != address:
            anchors[label].setdefault(url, anchor)
    links: dict[str, str] = {}
    for label, targets in anchors.items():
        for url, anchor in targets.items():
            # "Download" or "more" is told from its namesakes by the row that holds it.
            rows = anchor.xpath("ancestor::*[self::tr or self::li][1]") if len(targets) > 1 else []
            told = _opening(rows[0]) if rows else label
            links.setdefault(url, clip(tidy(told), _LABEL_CHARS))
    return links


def _opening(row: html.HtmlElement) -> str:
    """Not all of its text, since one row may hold every link of the page."""
    pieces = (piece[:_PIECE_CHARS] for piece in islice(row.itertext(), _LABEL_CHARS))
    return one_line(" ".join(pieces))[: 2 * _LABEL_CHARS]


def _absolute(base: str, href: str) -> str | None:
    with suppress(ValueError):
        url = urldefrag(urljoin(base, one_line(href))).url.replace(" ", "%20")
        parts = urlsplit(url)
        is_page = parts.scheme in ("http", "https", "") and not _UNREADABLE_FILE.search(parts.path)
        if is_page and len(url) <= _LONGEST_URL:
            return url
    return None
