"""Rewrites a page's tree so that its meaning survives the loss of its markup."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from lxml import etree, html

from expseek.tools.html.text import lines_of

_LONGEST_DATA_CELL = 1000
_LONGEST_SPANNING_CELL = 100
_LONGEST_NOTICE = 300
_MOST_COLUMNS = 100
_MOST_COPIES = 50_000
_EXPONENT = re.compile(r"[-+−]?\d+")
_SPACES = re.compile(r"[\x00-\x20\ufffe\uffff]+")  # With the characters that lxml will not store.


def remove_unseen(tree: html.HtmlElement) -> None:
    for element in tree.xpath(
        "//title | //style | //template | //svg | //script[not(@type='application/ld+json')]"
        f" | //noscript[string-length(normalize-space()) < {_LONGEST_NOTICE}]"
    ):
        element.drop_tree()


def spell_out(tree: html.HtmlElement) -> None:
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
            cell.text = _SPACES.sub(" ", "; ".join(lines_of(cell)))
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
