"""The three roles, each filled from the settings or by a caller's own chat model."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.language_models import LanguageModelLike
from langchain_openai.chat_models.base import BaseChatOpenAI

from expseek.models.connection import Connection
from expseek.models.endpoint import connect
from expseek.models.model import Model
from expseek.models.replay import Memory, ReplayingModel
from expseek.settings import LOCAL, Role, Settings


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
        model = Model(name, partial(connect, settings, role, name), address)
        calls_at_once = 1 if model.is_embedded else settings.workers
        return ReplayingModel(model, remember, calls_at_once) if remember else model

    def helper(role: Role, name: str | None, default: Model) -> Model:
        if settings.endpoint(role) == settings.endpoint("agent"):
            if name is None:
                return default
            if name == agent.name:
                return agent
        return from_settings(role, name or default.name)

    agent = from_settings("agent", settings.model) if model is None else callers_model(model)
    if guide_model is None:
        guide = helper("guide", settings.guide_model, agent)
    else:
        guide = callers_model(guide_model)
    return Models(agent, guide, helper("judge", settings.judge_model, guide))


def callers_model(chat: LanguageModelLike) -> Model:
    inner: Any = chat
    while wrapped := getattr(inner, "bound", None) or getattr(inner, "runnable", None):
        inner = wrapped  # What .bind(), .with_retry() and .with_fallbacks() wrap.
    speaks_openai = isinstance(inner, BaseChatOpenAI) and not inner._use_responses_api({})
    name = getattr(inner, "model_name", None) or getattr(inner, "model", None)
    connection = Connection(chat, speaks_openai, key=getattr(inner, "openai_api_key", None))
    return Model(name if isinstance(name, str) else type(inner).__name__, lambda: connection)
