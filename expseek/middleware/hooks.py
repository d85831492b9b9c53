"""The middleware: LangChain's hooks, each sync and async, over one implementation."""

import threading
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from cachetools import LRUCache
from langchain.agents.middleware.types import (
    AgentMiddleware,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    hook_config,
)
from langchain_core.language_models import LanguageModelLike
from langchain_core.messages import AIMessage
from langgraph.runtime import Runtime
from langgraph.types import Command

from expseek.assignment import Host, assigned_agent, introduce_if_asked
from expseek.middleware.calling import Handler
from expseek.middleware.state import Changes, ExperienceState, check_names_are_free, no_run
from expseek.middleware.stepping import close, next_turn, take_step
from expseek.models.roles import host_models
from expseek.parallel import in_thread, wait_for
from expseek.run import Agent, assemble
from expseek.settings import Settings
from expseek.state import Update

_MODELS_REMEMBERED = 32
# The agent reads its results whole, so its answer must be checked against as much of them.
_OBSERVATION_CHARS = 50_000


class ExperienceMiddleware(AgentMiddleware[ExperienceState, Any, Any]):
    """Briefs an agent, guides its doubtful steps, sends doubted answers back and saves traces.

    The guide is `guide_model`, else the one in `settings` or the environment, else the agent's
    own model. One instance serves any number of agents, threads and concurrent runs.
    """

    state_schema = ExperienceState

    def __init__(
        self, *, guide_model: LanguageModelLike | None = None, settings: Settings | None = None
    ) -> None:
        super().__init__()
        settings = settings or Settings()
        limit = settings.observation_chars or _OBSERVATION_CHARS
        self._guide_model = guide_model
        self._agent = assemble(settings.changed(observation_chars=limit), tools=[])
        self._agents = LRUCache[int, Agent](_MODELS_REMEMBERED)
        self._lock = threading.Lock()

    def before_agent(self, state: ExperienceState, runtime: Runtime[Any]) -> Update:
        check_names_are_free(state)
        return no_run()

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Handler
    ) -> ExtendedModelResponse[Any]:
        introduce_if_asked(lambda: self._host(request))
        agent = _as_assigned(self._agent_of(request.model))
        changes = Changes(request.state, agent.traces)
        response = take_step(request, handler, agent, changes)
        return ExtendedModelResponse(response, Command(update=changes.update))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        return await in_thread(self.wrap_model_call, request, lambda own: wait_for(handler(own)))

    @hook_config(can_jump_to=["model", "end"])
    def after_model(self, state: ExperienceState, runtime: Runtime[Any]) -> Update | None:
        if state.get("stop_reason"):
            return {"jump_to": "end"}
        pending = state.get("expseek_pending")
        replies = (each.id for each in reversed(state["messages"]) if isinstance(each, AIMessage))
        if not pending or next(replies, None) != pending["reply_id"]:
            return None  # Other middleware has replied in the model's place.
        with self._lock:
            agent = self._agents.get(pending["model_key"])
        if agent is None:  # Another process made the call, and only it knows the guide.
            return None
        agent = _as_assigned(agent)
        changes = Changes(state, agent.traces)
        turn = next_turn(changes, agent, pending)
        return changes.update | ({} if turn is None else {"messages": turn, "jump_to": "model"})

    @hook_config(can_jump_to=["model", "end"])
    async def aafter_model(self, state: ExperienceState, runtime: Runtime[Any]) -> Update | None:
        return await in_thread(self.after_model, state, runtime)

    def after_agent(self, state: ExperienceState, runtime: Runtime[Any]) -> Update:
        agent = assigned_agent() or self._agent
        changes = Changes(state, agent.traces)
        close(changes, agent)
        return changes.update

    async def aafter_agent(self, state: ExperienceState, runtime: Runtime[Any]) -> Update:
        return await in_thread(self.after_agent, state, runtime)

    def _host(self, request: ModelRequest[Any]) -> Host:
        instructions = request.system_message.text if request.system_message else ""
        return Host(
            self._agent.settings, request.model, self._guide_model, request.tools, instructions
        )

    def _agent_of(self, chat: LanguageModelLike) -> Agent:
        """Kept, so that what a server refuses is learned once. It holds `chat`, and so its id."""
        with self._lock:
            if id(chat) not in self._agents:
                models = host_models(self._agent.settings, chat, self._guide_model)
                settings = self._agent.settings.changed(model=models.agent.name)
                self._agents[id(chat)] = replace(self._agent, settings=settings, models=models)
            return self._agents[id(chat)]


def _as_assigned(own: Agent) -> Agent:
    """In a job, all is the job's but the model that this request goes to."""
    if (agent := assigned_agent()) is None:
        return own
    if agent.models.agent.name == own.models.agent.name:
        return agent
    models = replace(agent.models, agent=own.models.agent)
    return replace(agent, models=models, settings=agent.settings.changed(model=models.agent.name))
