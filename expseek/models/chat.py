"""The agent's model as a plain LangChain chat model, for agents and chains of your own."""

from typing import Any

from langchain_openai import ChatOpenAI

from expseek.models.endpoint import connect
from expseek.settings import LOCAL, Settings


def chat_model(settings: Settings | None = None, **options: Any) -> ChatOpenAI:
    """A `ChatOpenAI` with these options. A `local:` model is downloaded and started now."""
    settings = settings or Settings()
    ours: Any = connect(settings, "agent", settings.model).chat
    return ChatOpenAI(
        # Without its prefix, it is not given the bands that were fitted to the graph's steps.
        model=settings.model.removeprefix(LOCAL),
        base_url=ours.openai_api_base,
        api_key=ours.openai_api_key,
        **options,
    )
