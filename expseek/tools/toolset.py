"""The two LangChain tools."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from expseek.errors import InputError
from expseek.settings import Settings
from expseek.tools.observation import Call, Hit, Observation
from expseek.tools.search import show_hits
from expseek.tools.sources import Remember, Sources
from expseek.tools.visit import Visit, show_pages, summarized

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

_SUMMARY_INPUT_RATIO = 3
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


def _tool(function: Callable[..., Observation], description: str) -> "BaseTool":
    from langchain_core.tools import StructuredTool  # Keeps importing `passages` light.

    return StructuredTool.from_function(
        function, description=description, response_format="content_and_artifact"
    )
