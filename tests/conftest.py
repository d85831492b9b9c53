import os
import uuid
from contextlib import ExitStack

import pytest
from hypothesis import settings as hypothesis_settings

from expseek.cli import main
from tests.support.loopback import Loopback
from tests.support.runs import OUTSIDE_VARIABLES, REPOSITORY, Outcome
from tests.support.scripted import Script, advice

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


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


@pytest.fixture
def scripted(serve, monkeypatch):
    """Serve scripted models, and point the environment at them and at the example documents."""

    def start(agent, guide=None, **others):
        script = Script(agent=agent, guide=guide or [advice()], **others)
        script.server = serve(script)
        # The path is unique because ports are reused, and what a server refuses is remembered.
        script.url = f"{script.server.url}/{uuid.uuid4().hex}/v1"
        monkeypatch.setenv("OPENAI_BASE_URL", script.url)
        monkeypatch.setenv("EXPSEEK_MODEL", "agent")
        monkeypatch.setenv("EXPSEEK_GUIDE_MODEL", "guide")
        monkeypatch.setenv("EXPSEEK_DOCS", str(REPOSITORY / "examples" / "docs"))
        return script

    return start


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return run
