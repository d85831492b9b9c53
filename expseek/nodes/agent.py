"""What every node works with: the settings, models, tools, knowledge and traces of a graph."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import LanguageModelLike
from langchain_core.messages import HumanMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.prebuilt import ToolNode

from expseek.guidance.guide import Guide
from expseek.knowledge import KnowledgeBase
from expseek.models.model import Request
from expseek.models.roles import Models, open_models
from expseek.protocol.transcript import Frame, frame
from expseek.records import Run, Step
from expseek.settings import LOCAL, Settings
from expseek.tools import research_tools
from expseek.traces import TraceStore

Tools = Sequence[BaseTool | Callable[..., Any]]


@dataclass(frozen=True)
class Agent:
    settings: Settings
    models: Models
    tools: ToolNode
    tool_schemas: str
    frame: Frame
    knowledge: KnowledgeBase
    traces: TraceStore
    earlier_runs: TraceStore
    """Where provisional bands come from."""

    def guide(self, run: Run, steps: list[Step]) -> Guide:
        knowledge = self.knowledge.snapshot(run["revision"])
        return Guide(run, steps, self.frame, self.settings, self.models, knowledge)


def assemble(
    settings: Settings,
    model: LanguageModelLike | None = None,
    guide_model: LanguageModelLike | None = None,
    tools: Tools | None = None,
) -> Agent:
    models = open_models(settings, model, guide_model)

    def summarize(prompt: str) -> str:
        return models.guide.reply(Request([HumanMessage(prompt)], settings.max_tokens))["text"]

    if tools is None:
        tools = research_tools(settings, summarize=summarize if settings.summarize_pages else None)
    node = ToolNode(tools, handle_tool_errors=True)
    schemas = [convert_to_openai_function(tool) for tool in node.tools_by_name.values()]
    traces = TraceStore(settings.home / "traces")
    return Agent(
        settings=settings,
        models=models,
        tools=node,
        tool_schemas=json.dumps(schemas),
        frame=frame(schemas, small_model=models.agent.name.startswith(LOCAL)),
        knowledge=KnowledgeBase(settings),
        traces=traces,
        earlier_runs=traces,
    )
