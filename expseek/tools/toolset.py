"""The LangChain tools."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from expseek.errors import InputError
from expseek.images import ImageStore
from expseek.parallel import cancellable
from expseek.settings import Settings
from expseek.tools.image_search import ImageSearch
from expseek.tools.observation import Call, Hit, ImageObservation, Observation
from expseek.tools.results import Visit, show_hits, show_pages, summarized
from expseek.tools.run_python import run_code
from expseek.tools.sandbox.interpreter import sandbox_available
from expseek.tools.scope import current_run
from expseek.tools.sources import Remember, Sources

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

_SUMMARY_INPUT_RATIO = 3
_RUN_PYTHON = (
    "Run Python offline, with numpy, Pillow and matplotlib, your earlier variables and the PIL "
    "images image_1, image_2, ..., and see what it prints or shows."
)
_IMAGE_SEARCH = "Find pictures by a text query, or by an image such as image_1."
# By whether there are documents and whether the web is on: what is searched, and what is read.
_REACH = {
    (False, True): ("the web", "a web page"),
    (True, False): ("the user's documents", "one of the user's documents"),
    (True, True): ("the user's documents and the web", "a user's document or a web page"),
}


def research_tools(
    settings: Settings,
    *,
    summarize: Callable[[str], str] | None = None,
    remember: Remember | None = None,
) -> "list[BaseTool]":
    """`search` and `visit`. Building them touches neither the disk nor the network.

    `summarize(prompt)` writes a summary of each visited page. `remember(key, compute)` wraps each
    web search and page fetch, in place of the short-lived page cache.
    """
    if not settings.docs and not settings.uses_web:
        raise InputError("there is nothing to search: give --docs, or leave the web on")
    searched, read = _REACH[settings.docs is not None, settings.uses_web]
    sources = Sources(settings, remember)
    limit, workers = settings.observation_limit, settings.workers

    def search(query: str | list[str]) -> Observation:
        call = Call[list[Hit]](query, "query", limit, workers)
        return show_hits(call, call.run(*sources.searches))

    def visit(url: str | list[str], goal: str = "") -> Observation:
        def open_page(address: str) -> Visit:
            opened = sources.open(address)
            if summarize:
                return summarized(opened, goal, summarize, limit * _SUMMARY_INPUT_RATIO)
            return opened

        call = Call[Visit](url, "url", limit, workers)
        return show_pages(call, [opened for _, opened in call.run(open_page)], goal)

    return [
        _tool(search, f"Search {searched}."),
        _tool(visit, f"Read the parts of {read} that serve your goal."),
    ]


def image_tools(
    settings: Settings, store: ImageStore, *, remember: Remember | None = None
) -> "list[BaseTool]":
    """`run_python`, where a sandbox can start, and `image_search`. Call them within `in_run`.

    `remember(key, compute)` wraps each web search and download.
    """
    search = ImageSearch(settings, store, remember)

    def run_python(code: str) -> ImageObservation:
        with current_run() as scope:
            return run_code(code, scope, store, settings)

    def image_search(query: str = "", image: str = "") -> ImageObservation:
        with current_run() as scope:
            return search(query, image, scope)

    finder = _tool(image_search, _IMAGE_SEARCH)
    return [_tool(run_python, _RUN_PYTHON), finder] if sandbox_available() else [finder]


def _tool(function: Callable[..., tuple[str, Any]], description: str) -> "BaseTool":
    from langchain_core.tools import StructuredTool  # Keeps importing `passages` light.

    async def in_thread(*arguments: Any, **named: Any) -> tuple[str, Any]:
        with cancellable():
            return await asyncio.to_thread(function, *arguments, **named)

    return StructuredTool.from_function(
        function, in_thread, description=description, response_format="content_and_artifact"
    )
