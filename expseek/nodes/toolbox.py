"""The tools of a graph: the caller's own, or the built-in ones."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

from langchain_core.messages import HumanMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.prebuilt import ToolNode

from expseek.images import ImageStore
from expseek.knowledge import KnowledgeBase
from expseek.models.model import Model
from expseek.models.replay import Memory
from expseek.models.request import Request
from expseek.nodes import skill_tool
from expseek.records import Run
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
        knowledge: KnowledgeBase,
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
        self._limit = settings.observation_limit
        self._knowledge = knowledge

    def reading(self, knowledge: KnowledgeBase) -> Self:
        """The same tools, with the skills of that knowledge base."""
        if knowledge is self._knowledge:
            return self
        other = copy(self)
        other._knowledge = knowledge
        return other

    def node(self, names: list[str]) -> ToolNode:
        """One that runs these tools. The sandbox is not tried until it may be needed."""
        others = set(names) - {skill_tool.NAME}
        node = self._plain if others <= self._plain.tools_by_name.keys() else self._whole
        if skill_tool.NAME in names and self._has_room_for_reader:
            return ToolNode([*node.tools_by_name.values(), self._reader()], handle_tool_errors=True)
        return node

    def schemas(self, run: Run, *, plain: bool) -> Schemas:
        schemas = self._plain_schemas if plain else self._whole_schemas
        if self._has_room_for_reader and skill_tool.reader_for(run, self._knowledge):
            return [*schemas, convert_to_openai_function(self._reader())]
        return schemas

    @property
    def own_schemas(self) -> Schemas | None:
        """Of the caller's own tools, if it gave any."""
        return None if self.are_built_in else self._plain_schemas

    @property
    def _has_room_for_reader(self) -> bool:
        """A caller may have asked for no tools at all, or have one of the same name."""
        names = self._plain.tools_by_name
        return bool(names) and skill_tool.NAME not in names

    def _reader(self) -> BaseTool:
        return skill_tool.skill_tool(self._knowledge, self._limit)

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
