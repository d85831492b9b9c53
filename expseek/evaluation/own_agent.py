"""A user's `create_agent` agent with the middleware: what it is made of, and calling it."""

import asyncio
import logging
import threading
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.pregel import Pregel

from expseek.assignment import Assignment, Host, Introduction, assigned
from expseek.errors import InputError
from expseek.evaluation.cache import fingerprint
from expseek.models.replay import Memory, ReplayingModel
from expseek.models.roles import Models, callers_model, host_models
from expseek.run import Agent
from expseek.settings import LOCAL, Settings
from expseek.user_code import described, stamp

_log = logging.getLogger(__name__)

HostAgent = Runnable[Any, Any]
Watch = Callable[[dict[str, Any]], None]

_HOW = "create_agent(model, tools, middleware=[ExperienceMiddleware()])"


class OwnAgent:
    def __init__(self, given: object, question: str) -> None:
        """It is started on `question`, and stopped before it calls its model."""
        self._options: dict[str, Any] = {}
        self._config: RunnableConfig = {}
        if isinstance(given, RunnableBindingBase):  # As `agent.bind(context=...)` gives.
            self._options, self._config = dict(given.kwargs), given.config
            given = given.bound
        if not isinstance(given, Pregel):
            raise InputError(f"--agent: expected the result of {_HOW}, not {type(given).__name__}")
        if "expseek_pending" not in given.channels:
            raise InputError(f"--agent: it has no ExperienceMiddleware: make it with {_HOW}")
        self._graph = given.copy({"checkpointer": None})  # A job's runs are not the app's threads.
        self._is_async = False
        self.host = self._meet(question)
        self._is_async |= any(map(_is_async_only, self.host.tools))
        self.model_name = callers_model(self.host.model).name

    def call(self, asked: dict[str, Any], assignment: Assignment, watch: Watch) -> None:
        """`watch` gets each state, and may raise to end the run."""
        thread = {**self._config.get("configurable", {}), "thread_id": str(uuid.uuid4())}
        config: RunnableConfig = {**self._config, "configurable": thread}
        options: dict[str, Any] = {**self._options, "stream_mode": "values"}

        async def stream() -> None:
            async for state in self._graph.astream(asked, config, **options):
                watch(state)

        with assigned(assignment):
            if self._is_async:
                asyncio.run_coroutine_threadsafe(stream(), _shared_loop()).result()
            else:
                for state in self._graph.stream(asked, config, **options):
                    watch(state)

    def settings(self, given: Settings | None) -> Settings:
        """The middleware's own, but for those that the job was given as arguments."""
        changes = given.arguments() if given else {}
        if str(changes.get("model", self.model_name)).removeprefix(LOCAL) != self.model_name:
            _log.warning("--model is not used: the agent has its own, %s", self.model_name)
        return self.host.settings.changed(
            **{"temperature": None, "save_traces": True, **changes, "model": self.model_name}
        )

    def as_agent(self, agent: Agent, remember: Memory) -> Agent:
        """With the host's models. Its guide's and judge's replies are kept like any others."""
        settings, host = agent.settings, self.host
        guide = host.guide_model if settings.guide_model == host.settings.guide_model else None
        models, scope = host_models(settings, host.model, guide, remember), self._model_options()

        def recall(key: object, *arguments: Any, **options: Any) -> Any:
            return remember([scope, key], *arguments, **options)

        kept = {
            model: model
            if isinstance(model, ReplayingModel)
            else ReplayingModel(model, recall, settings.workers)
            for model in (models.guide, models.judge)
        }
        return replace(agent, models=Models(models.agent, kept[models.guide], kept[models.judge]))

    def stamp(self) -> str:
        host = self.host
        tools = [each if isinstance(each, BaseTool) else ascii(each) for each in host.tools]
        parts = [host.instructions, sorted(self._graph.nodes), self._model_options()]
        return stamp([*parts, *tools])

    def _model_options(self) -> str:
        """The address of an embedded model is new in each process."""
        is_embedded = self.host.settings.model == LOCAL + self.model_name
        chats = [self.host.model, self.host.guide_model]
        options = [
            {
                name: value
                for name, value in getattr(getattr(chat, "bound", chat), "__dict__", {}).items()
                if isinstance(value, str | int | float | dict) and not name.startswith("_")
                if not (is_embedded and name == "openai_api_base")
            }
            for chat in chats
        ]
        return fingerprint(ascii(options))

    def _meet(self, question: str) -> Host:
        """An agent with async-only hooks says so only by failing."""
        failures = []
        for is_async in (False, True):
            self._is_async = is_async
            try:
                self.call({"messages": [("user", question)]}, Assignment(), lambda _: None)
            except Introduction as introduction:
                return introduction.host
            except Exception as error:  # noqa: BLE001  The user's hooks may raise anything.
                failures.append(error)
            else:
                raise InputError(f"--agent: it ended without calling its model on {question!r}")
        raise InputError(f"--agent: it cannot be started: {described(failures[0])}") from failures[
            0
        ]


def _is_async_only(tool: object) -> bool:
    return isinstance(tool, StructuredTool | Tool) and tool.func is None


@cache
def _shared_loop() -> asyncio.AbstractEventLoop:
    """One for all runs, since an async client is bound to the loop that first used it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="expseek-agent", daemon=True).start()
    return loop
