"""A page's main text, and the lines that lie outside it."""

import re

import trafilatura
from lxml import etree, html

from expseek.errors import InputError
from expseek.tools.html.links import links_of
from expseek.tools.html.preparing import remove_unseen, spell_out
from expseek.tools.html.text import lines_of, text_of
from expseek.tools.pages import Page, tidy, tidy_title

_LONGEST_PLACEHOLDER = 80
_SHORT_PAGE_CHARS = 2000
_MOST_MARGINS = 2000
_PLACEHOLDER = re.compile(r"loading|javascript|please wait|加载", re.I)
_TABLE_RULE = re.compile(r"^[|\- ]+\n", re.M)
_NOT_WORDS = re.compile(r"[\W_]+")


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
    remove_unseen(tree)
    links = links_of(tree, address)
    spell_out(tree)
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
        return "\n".join(lines_of(tree))
    text = tidy(_TABLE_RULE.sub("", main))
    return _rejoined(text, tree) if len(text) <= _SHORT_PAGE_CHARS else text


def _rejoined(text: str, tree: html.HtmlElement) -> str:
    """On a page with little text, trafilatura ends a line at each link and bold word."""
    unspaced = "".join(text.split())
    for line in dict.fromkeys(lines_of(tree)):
        if line not in text and (characters := "".join(line.split())) in unspaced:
            broken = re.search(r"\s*".join(map(re.escape, characters)), text)
            text = text.replace(broken[0], line) if broken and "\n" in broken[0] else text
    return text


def _margins(tree: html.HtmlElement, main: str) -> list[str]:
    """What extraction left out, other than menus: a footer may hold the only phone number."""
    etree.strip_elements(tree, "script", "select", "button", with_tail=False)
    known = {_letters(line) for line in [*main.splitlines(), *map(text_of, tree.iter("a"))]}
    left_out = [line for line in dict.fromkeys(lines_of(tree)) if _letters(line) not in known]
    main_letters = _letters(main)
    return [line for line in left_out[-_MOST_MARGINS:] if _letters(line) not in main_letters]


def _letters(text: str) -> str:
    return _NOT_WORDS.sub("", text)
