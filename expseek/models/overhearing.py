"""Hears how each model call ends, also when a caller's fallback or retry hides its error."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables.config import ensure_config, merge_configs, var_child_runnable_config


class _Listener(BaseCallbackHandler):
    run_inline = True

    def __init__(self) -> None:
        self.endings: list[BaseException | None] = []

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        """Without this, LangChain would write every prompt out as text for `on_llm_start`."""

    def on_llm_end(self, *_: Any, **__: Any) -> None:
        self.endings.append(None)

    def on_llm_error(self, error: BaseException, **_: Any) -> None:
        self.endings.append(error)


@contextmanager
def overheard() -> Iterator[list[BaseException | None]]:
    """The error of each call in the block, or None for a reply."""
    listener = _Listener()
    token = var_child_runnable_config.set(merge_configs(ensure_config(), {"callbacks": [listener]}))
    try:
        yield listener.endings
    finally:
        var_child_runnable_config.reset(token)
