"""The tools of a graph: the caller's own, or the built-in ones."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from langchain_core.messages import HumanMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.prebuilt import ToolNode

from expseek.images import ImageStore
from expseek.models.model import Model
from expseek.models.replay import Memory
from expseek.models.request import Request
from expseek.settings import Settings
from expseek.tools import image_tools, research_tools

Tools = Sequence[BaseTool | Callable[..., Any]]
Schemas = list[dict[str, Any]]


class Toolbox:
    def __init__(
        self,
        settings: Settings,
        own: Tools | None,
        summarizer: Model,
        images: ImageStore,
        remember: Memory | None,
    ) -> None:
        def summarize(prompt: str) -> str:
            return summarizer.reply(Request([HumanMessage(prompt)], settings.max_tokens))["text"]

        def hold_still(key: str, compute: Callable[[], Any]) -> Any:
            reach = [settings.tavily_url, settings.searxng_url, settings.allow_host]
            return remember([key, reach], compute) if remember else compute()

        still = hold_still if remember else None
        self.are_built_in = own is None
        self._more: Callable[[], list[BaseTool]] = list
        if own is None:
            own = research_tools(
                settings, summarize=summarize if settings.summarize_pages else None, remember=still
            )
            self._more = lambda: image_tools(settings, images, remember=still)
        self._plain = ToolNode(own, handle_tool_errors=True)

    def node(self, names: list[str]) -> ToolNode:
        """One that runs these tools. The sandbox is not tried until it may be needed."""
        return self._plain if set(names) <= self._plain.tools_by_name.keys() else self._whole

    def schemas(self, *, plain: bool) -> Schemas:
        return self._plain_schemas if plain else self._whole_schemas

    @cached_property
    def _whole(self) -> ToolNode:
        tools = [*self._plain.tools_by_name.values(), *self._more()]
        return ToolNode(tools, handle_tool_errors=True)

    @cached_property
    def _plain_schemas(self) -> Schemas:
        return _schemas(self._plain)

    @cached_property
    def _whole_schemas(self) -> Schemas:
        return _schemas(self._whole)


def _schemas(node: ToolNode) -> Schemas:
    return [convert_to_openai_function(tool) for tool in node.tools_by_name.values()]
