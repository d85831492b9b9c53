"""Reads an HTML page: its main text, the lines that lie outside it, and its links."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from urllib.parse import urldefrag, urljoin, urlsplit

import trafilatura
from lxml import etree, html

from expseek.errors import InputError
from expseek.text import clip, one_line
from expseek.tools.pages import Page, tidy, tidy_title

_LONGEST_PLACEHOLDER = 80
_SHORT_PAGE_CHARS = 2000
_MOST_MARGINS = 2000
_PLACEHOLDER = re.compile(r"loading|javascript|please wait|加载", re.I)
_TABLE_RULE = re.compile(r"^[|\- ]+\n", re.M)
_NOT_WORDS = re.compile(r"[\W_]+")

_LABEL_CHARS = 80
_PIECE_CHARS = 1000
_LONGEST_URL = 300
_UNREADABLE_FILE = re.compile(r"\.(?:jpe?g|png|gif|svg|webp|ico|css|js|zip|gz|exe|mp[34])$", re.I)

_LONGEST_DATA_CELL = 1000
_LONGEST_SPANNING_CELL = 100
_LONGEST_NOTICE = 300
_MOST_COLUMNS = 100
_MOST_COPIES = 50_000
_EXPONENT = re.compile(r"[-+−]?\d+")
_SPACES = re.compile(r"[\x00-\x20\ufffe\uffff]+")  # With the characters that lxml will not store.

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_BLOCKS = (*_HEADINGS, "p", "div", "li", "dt", "dd", "tr", "br", "pre", "address", "footer")


def read_html(source: str, address: str) -> Page:
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    try:
        tree = html.document_fromstring(tidy(source).encode(), parser)
    except etree.ParserError:
        raise InputError("unreadable: the page has no text") from None
    if any("depth" in error.message for error in parser.error_log.filter_from_fatals()):
        raise InputError("refused: its tags are nested too deeply, or are never closed")
    title = tidy_title(tree.findtext(".//title") or tree.xpath("string(//h1)"))
    has_scripts = tree.find(".//script") is not None
    _remove_unseen(tree)
    links = _links_of(tree, address)
    _spell_out(tree)
    text = _main_text(tree)
    margins = _margins(tree, text)
    if not text:
        text, margins = "\n".join(margins), []
    if has_scripts and len(text) < _LONGEST_PLACEHOLDER and _PLACEHOLDER.search(text):
        text = ""
    if not text and not links:
        cause = "it needs JavaScript" if has_scripts else "the page has no text"
        raise InputError(f"unreadable: {cause}")
    return Page(title=title, text=text, margins=margins, links=links)


def _main_text(tree: html.HtmlElement) -> str:
    try:
        main = trafilatura.extract(tree, fast=True, favor_recall=True) or ""
    except RecursionError:  # As with lists that are never closed.
        return "\n".join(_lines_of(tree))
    text = tidy(_TABLE_RULE.sub("", main))
    return _rejoined(text, tree) if len(text) <= _SHORT_PAGE_CHARS else text


def _rejoined(text: str, tree: html.HtmlElement) -> str:
    """On a page with little text, trafilatura ends a line at each link and bold word."""
    unspaced = "".join(text.split())
    for line in dict.fromkeys(_lines_of(tree)):
        if line not in text and (characters := "".join(line.split())) in unspaced:
            broken = re.search(r"\s*".join(map(re.escape, characters)), text)
            text = text.replace(broken[0], line) if broken and "\n" in broken[0] else text
    return text


def _margins(tree: html.HtmlElement, main: str) -> list[str]:
    """What extraction left out, other than menus: a footer may hold the only phone number."""
    etree.strip_elements(tree, "script", "select", "button", with_tail=False)
    known = {_letters(line) for line in [*main.splitlines(), *map(_text_of, tree.iter("a"))]}
    left_out = [line for line in dict.fromkeys(_lines_of(tree)) if _letters(line) not in known]
    main_letters = _letters(main)
    return [line for line in left_out[-_MOST_MARGINS:] if _letters(line) not in main_letters]


def _letters(text: str) -> str:
    return _NOT_WORDS.sub("", text)


def _links_of(tree: html.HtmlElement, address: str) -> dict[str, str]:
    """Every link, since menus are how an agent gets from a home page to the page it needs."""
    base = _absolute(address, tree.xpath("string(//base/@href)")) or address
    anchors: defaultdict[str, dict[str, html.HtmlElement]] = defaultdict(dict)
    for anchor in tree.iter("a", "area", "frame"):
        target = anchor.get("href") or anchor.get("src")
        url = _absolute(base, target) if target else None
        label = _text_of(anchor) or one_line(anchor.xpath("string(@title | @name | .//@alt)"))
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


def _remove_unseen(tree: html.HtmlElement) -> None:
    for element in tree.xpath(
        "//title | //style | //template | //svg | //script[not(@type='application/ld+json')]"
        f" | //noscript[string-length(normalize-space()) < {_LONGEST_NOTICE}]"
    ):
        element.drop_tree()


def _spell_out(tree: html.HtmlElement) -> None:
    """Rewrites the tree so that its meaning survives the loss of its markup."""
    _mark_inline(tree)
    _unwrap_lines(tree)
    _flatten_cells(tree)
    groups = tree.xpath("//tr[*/@rowspan]/..")
    for row, place, cell in list(islice(chain(*map(_shared_cells, groups)), _MOST_COPIES)):
        row.insert(place, _copy(cell))


def _mark_inline(tree: html.HtmlElement) -> None:
    """Or else 10<sup>3</sup> reads as 103, and a price that is struck out as the price."""
    for raised in tree.iter("sup"):
        if not len(raised) and _EXPONENT.fullmatch(raised.text or ""):
            raised.text = f"^{raised.text}"
    for struck in tree.xpath("//*[self::del or self::s or self::strike][.//text()]"):
        struck.tag = "span"
        struck.text = _SPACES.sub(" ", f"~~{struck.text or ''}")
        struck.tail = _SPACES.sub(" ", f"~~{struck.tail or ''}")


def _unwrap_lines(tree: html.HtmlElement) -> None:
    """Line ends in the source mean nothing outside `pre`."""
    preformatted = {element for pre in tree.iter("pre") for element in pre.iter()}
    for element in tree.iter(etree.Element):
        if element not in preformatted:
            element.text = element.text and _SPACES.sub(" ", element.text)
        if element.getparent() not in preformatted:
            element.tail = element.tail and _SPACES.sub(" ", element.tail)


def _flatten_cells(tree: html.HtmlElement) -> None:
    """Trafilatura loses lists inside table cells, so cells of data become plain text."""
    for cell in tree.xpath("//*[self::td or self::th][* and not(.//table)]"):
        if len(cell.text_content()) <= _LONGEST_DATA_CELL:
            cell.text = _SPACES.sub(" ", "; ".join(_lines_of(cell)))
            del cell[:]


def _shared_cells(
    group: html.HtmlElement,
) -> Iterator[tuple[html.HtmlElement, int, html.HtmlElement]]:
    """Each row, a place in it, and the cell above that reaches there. Rows are shown alone."""
    above: dict[int, tuple[int, html.HtmlElement]] = {}  # By column, with its last row.
    for number, row in enumerate(group.iterchildren("tr")):
        own, column = iter(row), 0
        for place in range(_MOST_COLUMNS):
            last, cell = above.get(column, (-1, row))
            if last >= number:
                yield row, place, cell
            elif (cell := next(own, None)) is not None:
                above[column] = number + _span(cell, "rowspan") - 1, cell
                cell.attrib.pop("rowspan", None)
            else:
                break
            column += _span(cell, "colspan")


def _span(cell: html.HtmlElement, name: str) -> int:
    value = cell.get(name, "").strip()[:6]
    return max(1, int(value)) if value.isdecimal() else 1


def _copy(cell: html.HtmlElement) -> html.HtmlElement:
    copy = cell.makeelement(cell.tag, colspan=str(_span(cell, "colspan")))
    if not len(cell) and len(cell.text or "") <= _LONGEST_SPANNING_CELL:
        copy.text = cell.text
    return copy


def _text_of(element: html.HtmlElement) -> str:
    return one_line(tidy(element.text_content()))


def _lines_of(root: html.HtmlElement) -> list[str]:
    parts = []
    for event, element in etree.iterwalk(root, events=("start", "end")):
        parts.append("\n" if element.tag in _BLOCKS else " " if element.tag in ("td", "th") else "")
        if event == "start":
            parts.append(element.text or "")
        elif element is not root:
            parts.append(element.tail or "")
    return [one_line(line) for line in tidy("".join(parts)).splitlines() if line.strip()]
