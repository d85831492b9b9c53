"""A graph's tools, the caller's own or the built-in ones: what they are, and running them."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from expseek.errors import InputError
from expseek.guidance.skill_reader import SKILL_TOOL, reader_for, skill_tool
from expseek.images import ImageStore
from expseek.knowledge import KnowledgeBase
from expseek.messages import has_report
from expseek.models.replay import Memory
from expseek.models.request import Request
from expseek.models.roles import Models
from expseek.parallel import parallel_map, wait_for
from expseek.records import Run, Step, run_images
from expseek.settings import Settings
from expseek.state import State
from expseek.text import storable
from expseek.tools import check_documents, image_tools, research_tools
from expseek.tools.scope import RunScope, in_run

Tools = Sequence[BaseTool | Callable[..., Any]]
Schemas = list[dict[str, Any]]


class Toolbox:
    """Built-in tools are made at first use, when the model's profile can be known."""

    def __init__(
        self,
        settings: Settings,
        own: Tools | None,
        models: Models,
        images: ImageStore,
        remember: Memory | None,
    ) -> None:
        self.are_built_in = own is None
        self._own = None if own is None else _node(own)
        self._settings, self._models, self._images = settings, models, images
        self._remember = remember

    @cached_property
    def observation_chars(self) -> int:
        settings, model = self._settings, self._models.agent
        return (
            settings.observation_chars
            or model.profile.observation_chars
            or settings.observation_limit
        )

    @property
    def own_schemas(self) -> Schemas | None:
        return None if self.are_built_in else self._plain_schemas

    @property
    def own_names(self) -> list[str] | None:
        return None if self._own is None else sorted(self._own.tools_by_name)

    def check(self) -> None:
        """Refuses before any model call what would fail every tool call."""
        if self._settings.docs:
            check_documents(self._settings)

    def schemas(self, run: Run, knowledge: KnowledgeBase, *, with_image_tools: bool) -> Schemas:
        schemas = self._whole_schemas if with_image_tools else self._plain_schemas
        if self._has_room_for_skills and reader_for(run, knowledge):
            reader = skill_tool(knowledge, self.observation_chars)
            return [*schemas, convert_to_openai_function(reader)]
        return schemas

    def run(
        self,
        state: State,
        calls: list[ToolCall],
        knowledge: KnowledgeBase,
        save: Callable[[ToolMessage], None],
    ) -> list[ToolMessage]:
        """Of several built-in calls, each result goes to `save`, so that a resume repeats none."""
        earlier, node = state["steps"][:-1], self._node_for(calls, knowledge)
        images = run_images(state["run"], earlier)
        scope = RunScope(state["run_id"], images, has_run_code=_ran_code(earlier))
        with in_run(scope):
            if len(calls) > 1 and self.are_built_in:
                return _run_separately(node, state, calls, scope, save)
            return _run_together(node, state, calls)

    def _node_for(self, calls: list[ToolCall], knowledge: KnowledgeBase) -> ToolNode:
        """The sandbox is not tried until it may be needed."""
        names = {call["name"] for call in calls}
        are_plain = names - {SKILL_TOOL} <= self._plain.tools_by_name.keys()
        node = self._plain if are_plain else self._whole
        if SKILL_TOOL in names and self._has_room_for_skills:
            reader = skill_tool(knowledge, self.observation_chars)
            return _node([*node.tools_by_name.values(), reader])
        return node

    @property
    def _has_room_for_skills(self) -> bool:
        """A caller may have asked for no tools at all, or have one of the same name."""
        names = self._plain.tools_by_name
        return bool(names) and SKILL_TOOL not in names

    @cached_property
    def _plain(self) -> ToolNode:
        if self._own:
            return self._own
        summarize = self._summarize if self._settings.summarize_pages else None
        remember = self._hold_still if self._remember else None
        return _node(research_tools(self._sized, summarize=summarize, remember=remember))

    @cached_property
    def _whole(self) -> ToolNode:
        if self._own:
            return self._own
        remember = self._hold_still if self._remember else None
        more = image_tools(self._sized, self._images, remember=remember)
        return _node([*self._plain.tools_by_name.values(), *more])

    @cached_property
    def _plain_schemas(self) -> Schemas:
        return list(map(convert_to_openai_function, self._plain.tools_by_name.values()))

    @cached_property
    def _whole_schemas(self) -> Schemas:
        return list(map(convert_to_openai_function, self._whole.tools_by_name.values()))

    @property
    def _sized(self) -> Settings:
        return self._settings.changed(observation_chars=self.observation_chars)

    def _summarize(self, prompt: str) -> str:
        request = Request([HumanMessage(prompt)], self._settings.max_tokens)
        return self._models.guide.reply(request)["text"]

    def _hold_still(self, key: str, compute: Callable[[], Any]) -> Any:
        settings = self._settings
        reach = [settings.tavily_url, settings.searxng_url, settings.allow_host]
        return self._remember([key, reach], compute) if self._remember else compute()


def checked_tools(given: Any) -> Tools:
    """A list of LangChain tools or plain functions, or one alone."""
    tools = list(given) if isinstance(given, list | tuple) else [given]
    for each in tools:
        if not (isinstance(each, BaseTool) or callable(each)):
            raise InputError(
                f"--tools: expected LangChain tools or functions, not {type(each).__name__}"
            )
    try:
        names = _node(tools).tools_by_name
    except (TypeError, ValueError) as error:
        raise InputError(f"--tools: {error}") from error
    if len(names) < len(tools):
        raise InputError("--tools: two of the tools have the same name")
    return tools


def _node(tools: Tools) -> ToolNode:
    return ToolNode(tools, handle_tool_errors=True)


def _ran_code(steps: list[Step]) -> bool:
    calls = (call for step in steps for call in step["tool_calls"])
    return any(call["name"] == "run_python" and call["arguments"].get("code") for call in calls)


def _run_separately(
    node: ToolNode,
    state: State,
    calls: list[ToolCall],
    scope: RunScope,
    save: Callable[[ToolMessage], None],
) -> list[ToolMessage]:
    saved = state.get("finished_calls", [])
    finished = {_place(fields["tool_call_id"]): ToolMessage(**fields) for fields in saved}
    for message in filter(has_report, finished.values()):
        scope.has_run_code |= message.name == "run_python"
        for image in message.artifact.get("images", ()):
            scope.name(image)
    saving = threading.Lock()

    def run(call: ToolCall) -> ToolMessage:
        if message := finished.get(_place(call["id"] or "")):
            return message.model_copy(update={"tool_call_id": call["id"]})
        alone: State = {**state, "messages": [AIMessage("", tool_calls=[call])]}
        (message,) = _run_together(node, alone, [call])
        with saving:
            save(message)
        return message

    return parallel_map(run, calls, len(calls))


def _place(call_id: str) -> str:
    """The call's number in its step. The rest of its id changes when a run forks."""
    return call_id.rpartition("_")[2]


def _run_together(node: ToolNode, state: State, calls: list[ToolCall]) -> list[ToolMessage]:
    if any(_may_need_a_loop(node.tools_by_name.get(call["name"])) for call in calls):
        output = wait_for(node.ainvoke(state))
    else:
        output = node.invoke(state)
    updates: list[Any] = output if isinstance(output, list) else [output]
    updates = [update.update if isinstance(update, Command) else update for update in updates]
    messages = [message for update in updates for message in update["messages"]]
    for message in messages:
        if isinstance(message.content, str):
            message.content = storable(message.content)
    return [message for message in messages if isinstance(message, ToolMessage)]


def _may_need_a_loop(tool: BaseTool | None) -> bool:
    """A class of the caller's own does not say which it is, but every tool can be awaited."""
    return tool.func is None if isinstance(tool, StructuredTool | Tool) else tool is not None
