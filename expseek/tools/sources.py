"""Where queries and addresses go: to the web, to the user's documents, or to both."""

import re
import threading
from collections.abc import Callable
from typing import Any

from cachetools import TTLCache, cached

from expseek.errors import InputError
from expseek.settings import Settings
from expseek.tools.documents import library_for
from expseek.tools.download import fetch_page
from expseek.tools.observation import Hit
from expseek.tools.pages import Page
from expseek.tools.results import Visit
from expseek.tools.web_search import search_web

Remember = Callable[[str, Callable[[], Any]], Any]

CACHE_SECONDS = 60.0
_CACHE_CHARS = 30_000_000
_WEB_ADDRESS = re.compile(r"https?://", re.I)
_BARE_HOST = re.compile(r"(?:[\w-]+(?:\.[\w-]+)+(?::\d+)?|[\w-]+:\d+)(?:[/?#]|$)")
_FILE_NAME = re.compile(r"[^/]*\.(?:md|txt|html?|pdf|jsonl)(?:#|$)", re.I)
_WRAPPED = re.compile(
    r"\[[^]]*\]\((.+)\)$|\[((?:[^][]|\[[^][]*\])+)\](?: .*)?$|<(.+)>$|[\"'`](.+)[\"'`]$"
)


class Sources:
    def __init__(self, settings: Settings, remember: Remember | None) -> None:
        self._settings, self._remember = settings, remember
        self._library = library_for(settings)
        pages: TTLCache[Any, Page] = TTLCache(
            _CACHE_CHARS, CACHE_SECONDS, getsizeof=lambda page: len(str(page))
        )
        self._fetch_recent = cached(pages, condition=threading.Condition())(self._fetch)

    @property
    def searches(self) -> list[Callable[[str], list[Hit]]]:
        searches: list[Callable[[str], list[Hit]]] = [self._library.search] if self._library else []
        if self._settings.uses_web:
            searches.append(self._search_web)
        return searches

    def open(self, address: str) -> Visit:
        """Raises InputError if the address leads to nothing readable."""
        uses_web = self._settings.uses_web
        bare = wrapped[wrapped.lastindex or 0] if (wrapped := _WRAPPED.match(address)) else address
        if self._library and not (uses_web and _WEB_ADDRESS.match(bare)):
            if document := self._library.find(address, bare):
                return self._with_reachable_links(Visit(*document))
            if not uses_web or not _BARE_HOST.match(bare) or _FILE_NAME.match(bare):
                hint = "the web is off" if _WEB_ADDRESS.match(bare) else "no such document"
                raise InputError(f"{hint}: visit an address that search gave")
        if not uses_web:
            raise InputError("the web is off")
        url = (f"https://{bare}" if _BARE_HOST.match(bare) else bare).partition("#")[0]
        if self._remember:
            return Visit(url, self._remember(f"visit:{url}", lambda: self._fetch(url)))
        return Visit(url, self._fetch_recent(url))

    def _with_reachable_links(self, visit: Visit) -> Visit:
        if not self._settings.uses_web:
            links = visit.page["links"].items()
            visit.page["links"] = {
                url: label for url, label in links if not _WEB_ADDRESS.match(url)
            }
        return visit

    def _search_web(self, query: str) -> list[Hit]:
        if self._remember:
            return list(
                self._remember(f"search:{query}", lambda: search_web(query, self._settings))
            )
        return search_web(query, self._settings)

    def _fetch(self, url: str) -> Page:
        return fetch_page(url, self._settings.allow_host)
