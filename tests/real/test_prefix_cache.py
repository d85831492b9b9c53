"""The prefix cache, on the real SmolLM2-135M-Instruct and through `expseek ask`."""

import json
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from langchain_core.messages import HumanMessage, SystemMessage

from expseek import Settings
from expseek.models.request import Request
from expseek.models.roles import open_models
from expseek.models.weights import gguf_file
from tests.support.runs import QUESTION, REPOSITORY

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME moves the cache")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache" / "expseek" / "prefixes"


@pytest.fixture
def ask(tmp_path):
    """Gives the first step's text and entropy."""
    weights = gguf_file("HuggingFaceTB/SmolLM2-135M-Instruct", "--model")

    def run(question=QUESTION, model=weights):
        command = [
            *(sys.executable, "-m", "expseek", "ask", question, "--model", f"local:{model}"),
            *("--docs", REPOSITORY / "examples" / "docs", "--trigger", "never", "--no-briefing"),
            *("--max-steps", "2", "--max-tokens", "60", "--temperature", "0", "--json"),
        ]
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        step = json.loads(done.stdout)["steps"][0]
        return step["thought"], step["tool_calls"], step["entropy"]

    run.weights = weights
    return run


def test_a_second_command_restores_the_prefix_and_replies_the_same(ask, folder):
    first = ask()
    (file,) = folder.iterdir()
    written = file.stat()
    assert ask() == first
    assert list(folder.iterdir()) == [file]
    assert (file.stat().st_ino, file.stat().st_mtime > written.st_mtime) == (written.st_ino, True)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (folder, file)] == [0o700, 0o600]


def test_the_file_is_the_same_whatever_is_asked(ask, folder):
    ask()
    (file,) = folder.iterdir()
    content = file.read_bytes()
    file.unlink()
    ask("How long does the ferry take?")
    assert [each.read_bytes() == content for each in folder.iterdir()] == [True]


def test_a_damaged_file_is_replaced(ask, folder):
    first = ask()
    (file,) = folder.iterdir()
    content = file.read_bytes()
    file.write_bytes(content[:-100_000] + b"\x55" * 100_000)
    assert ask() == first
    assert [each.read_bytes() == content for each in folder.iterdir()] == [True]


def test_changed_weights_get_a_file_of_their_own(ask, folder, tmp_path):
    copy = tmp_path / "model.gguf"
    for _ in range(2):
        copy.write_bytes(ask.weights.read_bytes())
        ask(model=copy)
    assert len(list(folder.iterdir())) == 2


def test_the_least_used_files_make_room(ask, folder):
    folder.mkdir(parents=True)
    for age, name in enumerate(["recent", "old"], 1):
        with (folder / name).open("wb") as sparse:
            sparse.truncate(600 * 1024**2)
        os.utime(folder / name, (0, 10**9 - age))
    ask()
    names = {file.name for file in folder.iterdir()}
    assert (len(names), names & {"recent", "old"}) == (2, {"recent"})


def test_servers_that_save_at_once_share_one_file(ask, folder, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder.parents[1]))
    prefix = [SystemMessage("Answer in few words. " * 20)]
    request = Request([*prefix, HumanMessage("What is the capital of France?")], 16)

    def reply(context_tokens):
        settings = Settings(model=f"local:{ask.weights}", context_tokens=context_tokens)
        return open_models(settings).agent.reply(replace(request, fixed_prefix=prefix))["text"]

    with ThreadPoolExecutor() as pool:
        assert all("Paris" in text for text in pool.map(reply, [1024, 2048]))
    assert len(list(folder.iterdir())) == 1


def test_a_cache_that_cannot_be_made_is_done_without(ask, folder):
    folder.parent.mkdir(parents=True)
    folder.write_text("in the way")
    assert ask()[1]
    assert folder.read_text() == "in the way"
