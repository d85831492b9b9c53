"""Reads the bytes of an HTML, PDF, JSON or text file into a page, within limits."""

import json
import re
from contextlib import closing

from expseek.errors import InputError
from expseek.tools.bounded import bounded
from expseek.tools.pages import UNTYPED, Page, decode, media_type, text_page

MAX_PDF_PAGES = 3000
MAX_PDF_CHARS = 30_000_000
MAX_HTML_TAGS = 300_000
MAX_READING_SECONDS = 20.0
_SMALL_HTML_CHARS = 300_000
_TEXTUAL = re.compile(r"^text/|json|xml|yaml|javascript")
_HTML_START = re.compile(r"\s*<(?:!doctype html|html|head|body)\b", re.I)
_JSON_ESCAPES = re.compile(r"\\[\\/]|(?:\\u[0-9a-fA-F]{4})+")


def may_be_pdf(content_type: str) -> bool:
    return media_type(content_type) in UNTYPED or "pdf" in media_type(content_type)


def read_page(body: bytes, content_type: str, address: str, patience: int = 1) -> Page:
    """Raises InputError, with the cause, if there is nothing to read.

    `patience` multiplies the time that reading may take.
    """
    seconds = MAX_READING_SECONDS * patience
    kind = media_type(content_type)
    if body[:1024].lstrip().startswith(b"%PDF-") or "pdf" in kind:
        return bounded(seconds, _read_pdf, body)
    if kind not in UNTYPED and not _TEXTUAL.search(kind):
        raise InputError(f"unreadable: it is {kind}, not HTML, PDF or text")
    text = decode(body, content_type)
    if text.count("\x00", 0, 2000) > 1:
        raise InputError("unreadable: it is binary data, or text that needs saving as UTF-8")
    if not text.removeprefix("\ufeff").strip():
        raise InputError("unreadable: it is empty")
    if "html" in kind or (kind in UNTYPED and _HTML_START.match(text)):
        if text.count("<") - text.count("</") > MAX_HTML_TAGS:
            raise InputError(f"refused: the page has more than {MAX_HTML_TAGS:,} tags")
        if len(text) <= _SMALL_HTML_CHARS:
            return _read_html(text, address)
        return bounded(seconds, _read_html, text, address)
    if "json" in kind:
        text = _JSON_ESCAPES.sub(_unescape, text)
    return text_page(text)


def _unescape(escape: re.Match[str]) -> str:
    return escape[0] if escape[0] == "\\\\" else str(json.loads(f'"{escape[0]}"'))


def _read_html(text: str, address: str) -> Page:
    from expseek.tools.html import read_html  # Its libraries are slow to import.

    return read_html(text, address)


def _read_pdf(body: bytes) -> Page:
    """Only for a helper process: the library is not thread-safe, and aborts when out of memory."""
    import pypdfium2

    texts, room = [], MAX_PDF_CHARS
    try:
        with closing(pypdfium2.PdfDocument(body)) as pdf:
            if len(pdf) > MAX_PDF_PAGES:
                raise InputError(f"refused: the PDF has more than {MAX_PDF_PAGES} pages")
            for sheet in pdf:
                with closing(sheet):
                    texts.append(sheet.get_textpage().get_text_range())
                if (room := room - len(texts[-1])) < 0:
                    raise InputError(f"refused: the PDF has more than {MAX_PDF_CHARS:,} characters")
    except pypdfium2.PdfiumError:
        raise InputError("unreadable: the PDF is damaged or needs a password") from None
    page = text_page("\n\n".join(texts))
    if not page["text"]:
        raise InputError("unreadable: the PDF has no text, so it may be a scan")
    return page
