"""The three roles, each filled from the settings or by a caller's own chat model."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain_core.language_models import LanguageModelLike
from langchain_openai import ChatOpenAI
from langchain_openai.chat_models.base import BaseChatOpenAI

from expseek.models.connection import Connection
from expseek.models.endpoint import connect, locate
from expseek.models.model import Model
from expseek.models.profiles import Size
from expseek.models.replay import Memory, ReplayingModel
from expseek.settings import LOCAL, Role, Settings

# With any of these, a ChatOpenAI calls the Responses API, which takes none of our fields.
_RESPONSES_OPTIONS = (
    "context_management", "include", "reasoning", "truncation", "use_previous_response_id",
)  # fmt: skip
_RESPONSES_MODELS = re.compile(r"^gpt-[\d.]+-(pro|sol)|codex")


@dataclass(frozen=True)
class Models:
    agent: Model
    guide: Model
    judge: Model


def open_models(
    settings: Settings,
    model: LanguageModelLike | None = None,
    guide_model: LanguageModelLike | None = None,
    remember: Memory | None = None,
) -> Models:
    def from_settings(role: Role, name: str) -> Model:
        address = None if name.startswith(LOCAL) else settings.endpoint(role)[0]
        model = Model(name, partial(connect, settings, role, name), address, settings.size(role))
        calls_at_once = model.workers(settings.workers)
        return ReplayingModel(model, remember, calls_at_once) if remember else model

    def helper(role: Role, name: str | None, default: Model) -> Model:
        if settings.endpoint(role) == settings.endpoint("agent"):
            if name is None:
                return default
            if name == agent.name:
                return agent
        return from_settings(role, name or default.name)

    if model is None:
        agent = from_settings("agent", settings.model)
    else:
        agent = callers_model(model, settings.size("agent"))
    if guide_model is None:
        guide = helper("guide", settings.guide_model, agent)
    else:
        guide = callers_model(guide_model, settings.size("guide"))
    return Models(agent, guide, helper("judge", settings.judge_model, guide))


def host_models(
    settings: Settings,
    chat: LanguageModelLike,
    guide_model: LanguageModelLike | None,
    remember: Memory | None = None,
) -> Models:
    """For the middleware. The agent is a model apart from the guide and the judge.

    They then get a digest of the run: no prompt of ours could extend this agent's own.
    """
    models = open_models(settings, chat, guide_model, remember)
    return replace(models, agent=callers_model(chat, settings.size("agent")))


def callers_model(chat: LanguageModelLike, size: Size | None = None) -> Model:
    inner: Any = chat
    while wrapped := getattr(inner, "bound", None) or getattr(inner, "runnable", None):
        inner = wrapped  # What .bind(), .with_retry() and .with_fallbacks() wrap.
    speaks_openai = isinstance(inner, BaseChatOpenAI) and not _calls_responses_api(inner)
    name = getattr(inner, "model_name", None) or getattr(inner, "model", None)
    name = name if isinstance(name, str) else type(inner).__name__
    connection = Connection(chat, speaks_openai, key=getattr(inner, "openai_api_key", None))
    return Model(name, lambda: connection, size=size)


def chat_model(settings: Settings | None = None, **options: Any) -> ChatOpenAI:
    """A `ChatOpenAI` with these options. A `local:` model is downloaded and started now."""
    settings = settings or Settings()
    place = locate(settings, "agent", settings.model)
    # Without its prefix, it is not given the bands that were fitted to the graph's steps.
    name = settings.model.removeprefix(LOCAL)
    return ChatOpenAI(model=name, base_url=place.url, api_key=place.key_or_stand_in, **options)


def _calls_responses_api(chat: BaseChatOpenAI) -> bool:
    if chat.use_responses_api is not None:
        return chat.use_responses_api
    has_option = any(getattr(chat, name, None) for name in _RESPONSES_OPTIONS)
    needs_it = _RESPONSES_MODELS.search(chat.model_name) is not None
    return has_option or needs_it or chat.output_version == "responses/v1"
