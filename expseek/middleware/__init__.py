"""The briefing, the gate and guidance, for an agent made with `langchain.agents.create_agent`."""

from importlib.util import find_spec

if find_spec("langchain") is None:
    raise ModuleNotFoundError(
        'expseek.middleware needs langchain: install the extra, as in pip install ".[middleware]"',
        name="langchain",
    )

from expseek.middleware.hooks import ExperienceMiddleware

__all__ = ["ExperienceMiddleware"]
