"""Reads one file into documents (a page, or each record of a JSONL file) and picture captions."""

import json
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote, urlsplit

from expseek.errors import InputError
from expseek.text import clip, one_line
from expseek.tools.documents.private_keys import LEFT_OUT, page_without_keys, without_keys
from expseek.tools.documents.scanning import IMAGE, JSONL, content_type
from expseek.tools.extraction import read_page
from expseek.tools.pages import Page, decode, text_page, tidy, tidy_title

if TYPE_CHECKING:
    from lxml.html import HtmlElement

MAX_TEXT_MB = 100
MAX_MB_BY_TYPE = {"text/html": 20, JSONL: 200, "application/pdf": 500}
MAX_RECORDS = 1_000_000
MAX_RECORD_CHARS = 10_000_000
UNOPENED = "it could not be opened"
_PATIENCE = 6  # A document is read once, and a web page at every visit.
_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_NAMED_LINES = 5
_TEXT_KEYS = ("text", "contents", "content", "page_content", "body")
_MARKDOWN_TITLE = re.compile(
    r"---\n(?:.+\n){0,30}?title: *[\"']?(.+?)[\"']?\n"
    r"|(?:(?!```|~~~).*\n){0,10}?# +(.+)"  # Not a comment in a block of code.
    r"|(.+)\n={3,}\n"
)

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


class Document(NamedTuple):
    address: str
    page: Page


class Contents(NamedTuple):
    """`problem` is what kept any of the file from being read."""

    documents: list[Document]
    problem: str | None = None
    captions: Sequence[tuple[str, str]] = ()
    private_keys: int = 0


def read_file(path: Path, name: str) -> Contents:
    if content_type(name) == IMAGE:
        return Contents([])
    megabytes = MAX_MB_BY_TYPE.get(content_type(name), MAX_TEXT_MB)
    try:
        if path.stat().st_size > megabytes * 10**6:
            return Contents([], f"it is larger than {megabytes} MB: split it")
        if content_type(name) == JSONL:
            return _read_records(decode(path.read_bytes(), JSONL), name)
        return _read_document(path.read_bytes(), name)
    except OSError as error:
        return Contents([], f"{UNOPENED} ({error.strerror})")


def _read_document(body: bytes, name: str) -> Contents:
    try:
        page, keys = page_without_keys(read_page(body, content_type(name), name, _PATIENCE))
    except InputError as error:
        captions = _captions(body, name)  # A gallery may have no other text.
        return Contents([], None if captions else str(error), captions)
    if keys and not page["text"].replace(LEFT_OUT, "").strip():
        return Contents([], private_keys=keys)
    if not page["title"] and (title := _MARKDOWN_TITLE.match(page["text"])):
        page["title"] = tidy_title(title[title.lastindex or 0])
    return Contents([Document(name, page)], None, _captions(body, name), keys)


def _read_records(text: str, name: str) -> Contents:
    pages: dict[str, Page] = {}
    bad_lines, keys = [], 0
    if max(text.count("\n"), text.count("\r")) > MAX_RECORDS:
        return Contents([], f"it has more than {MAX_RECORDS:,} lines: split it")
    for number, line in enumerate((match[1] for match in _LINE.finditer(text)), 1):
        if len(line) > MAX_RECORD_CHARS:
            problem = f"line {number} is longer than {MAX_RECORD_CHARS:,} characters: split it"
            return Contents([], problem)
        if not line.strip():
            continue
        if page := _read_record(line):
            page, found = page_without_keys(page)
            keys += found
            label = page["title"] or str(len(pages) + 1)
            while label in pages:
                label = f"{label}-{len(pages) + 1}"
            pages[label] = page
        else:
            bad_lines.append(str(number))
    documents = [Document(f"{name}#{label}", page) for label, page in pages.items()]
    if not bad_lines:
        return Contents(documents, None if documents else "unreadable: it is empty", (), keys)
    rest = f" and {len(bad_lines) - _NAMED_LINES} more" if len(bad_lines) > _NAMED_LINES else ""
    lines = ", ".join(bad_lines[:_NAMED_LINES]) + rest
    problem = f'line {lines}: expected a JSON object with "text" on each line'
    return Contents(documents, problem, (), keys)


def _read_record(line: str) -> Page | None:
    try:
        record = json.loads(
            line.strip("\ufeff\x1a ,"), strict=False, parse_int=str, parse_float=str
        )
    except (ValueError, RecursionError):
        return None
    if not isinstance(record, dict):
        return None
    fields = {key.strip().casefold(): _as_text(value) for key, value in record.items()}
    text = next(filter(None, map(fields.get, _TEXT_KEYS)), "")
    page = text_page(text, fields.get("title", ""))
    return page if page["text"] else None


def _as_text(value: object) -> str:
    """Some collections hold a text as the list of its sentences."""
    parts = value if isinstance(value, list) else [value]
    return " ".join(part for part in parts if isinstance(part, str))


def _captions(body: bytes, name: str) -> list[tuple[str, str]]:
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
    return [(picture, text) for picture, text in captions if without_keys(text) == text]


def _caption(picture: "HtmlElement") -> str:
    nearby = (picture.xpath(f"substring(normalize-space({path}), 1, 999)") for path in _NEARBY)
    parts = [picture.get("alt", ""), picture.get("title", ""), next(filter(str.strip, nearby), "")]
    return clip("; ".join(dict.fromkeys(filter(None, map(one_line, parts)))), _CAPTION_CHARS)
