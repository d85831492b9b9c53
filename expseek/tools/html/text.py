"""The text of an element, as one line or as a browser would break it."""

from lxml import etree, html

from expseek.text import one_line
from expseek.tools.pages import tidy

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_BLOCKS = (*_HEADINGS, "p", "div", "li", "dt", "dd", "tr", "br", "pre", "address", "footer")


def text_of(element: html.HtmlElement) -> str:
    return one_line(tidy(element.text_content()))


def lines_of(root: html.HtmlElement) -> list[str]:
    parts = []
    for event, element in etree.iterwalk(root, events=("start", "end")):
        parts.append("\n" if element.tag in _BLOCKS else " " if element.tag in ("td", "th") else "")
        if event == "start":
            parts.append(element.text or "")
        elif element is not root:
            parts.append(element.tail or "")
    return [one_line(line) for line in tidy("".join(parts)).splitlines() if line.strip()]
