"""Finds pictures by text or by image, on the web and among the user's documents."""

from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

from expseek.errors import InputError
from expseek.images import ImageStore, read_image_file
from expseek.parallel import parallel_map
from expseek.records import Passage
from expseek.settings import Settings
from expseek.text import clip, one_line
from expseek.tools.documents import library_for, pictures
from expseek.tools.download import load_image
from expseek.tools.observation import Call, Hit, ImageArtifact, ImageObservation, image_label
from expseek.tools.scope import RunScope
from expseek.tools.sources import Remember
from expseek.tools.web_search import search_by_image, search_web_images

MAX_PICTURES = 3
_MAX_RESULTS = 5
_SHORTEST_LINE = 100
_NOT_SET_UP = "reverse image search on the web is not set up: search by text instead"


class _Found(NamedTuple):
    hit: Hit
    image: str | None


class ImageSearch:
    def __init__(self, settings: Settings, store: ImageStore, remember: Remember | None) -> None:
        self._settings, self._store, self._remember = settings, store, remember
        self._library = library_for(settings)

    def __call__(self, query: str, image: str, scope: RunScope) -> ImageObservation:
        settings, query = self._settings, one_line(query)
        call = Call[list[_Found]](
            image.strip() or query, "query", settings.observation_limit, settings.workers
        )
        searches = self._by_text(query) if query else []
        if image.strip():
            try:
                searches = self._by_image(scope.find(image), call) + searches
            except InputError as error:
                call.fail("", error)
        found = call.run(*(partial(_regardless, search) for search in searches))
        turns = zip_longest(*(results for _, results in found))
        return self._show(call, [result for turn in turns for result in turn if result], scope)

    def _by_text(self, query: str) -> list[Callable[[], list[_Found]]]:
        searches: list[Callable[[], list[_Found]]] = []
        if library := self._library:
            searches.append(lambda: self._load(pictures.by_text(library, query), self._read))
        if self._settings.uses_web:
            searches.append(lambda: self._load(self._search_web(query), self._download))
        return searches

    def _by_image(self, image: str, call: Call[Any]) -> list[Callable[[], list[_Found]]]:
        searches: list[Callable[[], list[_Found]]] = []
        if library := self._library:
            data = read_image_file(self._store.original(image), image)
            searches.append(lambda: self._load(pictures.by_image(library, data), self._read))
        if self._settings.uses_web and self._settings.reverse_image_url:
            searches.append(lambda: self._search_in_reverse(image))
        elif library:
            call.note("", f"Note: {_NOT_SET_UP}")
        else:
            raise InputError(_NOT_SET_UP)
        return searches

    def _search_web(self, query: str) -> list[Hit]:
        return list(self._kept(f"images:{query}", lambda: search_web_images(query, self._settings)))

    def _search_in_reverse(self, image: str) -> list[_Found]:
        hits = self._kept(
            f"reverse:{image}", lambda: search_by_image(self._store.data_url(image), self._settings)
        )
        pictured = [hit for hit in hits if "image_url" in hit][:MAX_PICTURES]
        images = {found.hit["source"]: found.image for found in _load_all(pictured, self._download)}
        return [_Found(hit, images.get(hit["source"])) for hit in hits]

    def _load(self, hits: list[Hit], load: Callable[[Hit], str]) -> list[_Found]:
        """The first pictures that can be used. Those further down stand in for failures."""
        first = _load_all(hits[:MAX_PICTURES], load)
        missing = MAX_PICTURES - len(first)
        loaded = first + (_load_all(hits[MAX_PICTURES:], load)[:missing] if missing else [])
        if hits and not loaded:
            raise InputError("none of the pictures found could be loaded")
        return loaded

    def _read(self, hit: Hit) -> str:
        assert self._library
        return self._store.add_file(self._library.folder / hit["source"])

    def _download(self, hit: Hit) -> str:
        url = hit["image_url"]
        return str(self._kept(f"image:{url}", lambda: load_image(self._store, url, self._settings)))

    def _kept(self, key: str, compute: Callable[[], Any]) -> Any:
        return self._remember(key, compute) if self._remember else compute()

    def _show(self, call: Call[Any], results: list[_Found], scope: RunScope) -> ImageObservation:
        results = results[: max(1, min(_MAX_RESULTS, call.room // _SHORTEST_LINE))]
        lines: list[str] = []
        images: list[str] = []
        passages = []
        for hit, image in results:
            share = call.room // len(results) - 1
            opening = f"[{hit['source']}]"
            if image and (image in images or len(images) < MAX_PICTURES):
                images += [] if image in images else [image]
                opening = f"{image_label(scope.name(image), self._store.size(image))} {opening}"
            about = one_line(": ".join(filter(None, [hit["title"], hit["text"]])))
            about = clip(about, share - len(opening) - 1) if len(opening) + 1 < share else ""
            lines.append(clip(f"{opening} {about}".rstrip(), share))
            if about:
                passages.append(Passage(source=hit["source"], text=about))
        text, artifact = call.observation(lines, passages)
        if artifact["status"] == "empty" and not text.startswith("No results"):
            text = f"No results\n{text}"
        return text, ImageArtifact(**artifact, images=images)


def _regardless(search: Callable[[], list[_Found]], _subject: str) -> list[_Found]:
    return search()


def _load_all(hits: list[Hit], load: Callable[[Hit], str]) -> list[_Found]:
    """Concurrently, leaving out those that are refused or unreadable."""

    def attempt(hit: Hit) -> _Found | None:
        try:
            return _Found(hit, load(hit))
        except InputError:
            return None

    return [found for found in parallel_map(attempt, hits, max(1, len(hits))) if found]
