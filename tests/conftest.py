import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from tests.support.loopback import Loopback

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

REPOSITORY = Path(__file__).resolve().parents[1]
OUTSIDE_VARIABLES = ("EXPSEEK_", "OPENAI_", "TAVILY_", "LANGSMITH_", "LANGCHAIN_")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home, no .env and none of the developer's keys."""
    for name in [name for name in os.environ if name.startswith(OUTSIDE_VARIABLES)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("EXPSEEK_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def shared_data():
    """Public data sets, kept beside the repository because of their licences."""
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the repository")
    return folder


@pytest.fixture
def serve():
    """Start loopback servers that stop with the test."""
    with ExitStack() as stack:
        yield lambda respond: stack.enter_context(Loopback(respond))
