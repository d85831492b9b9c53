"""Who can read the store, what it leaves behind, and reading it where nothing can be written."""

import ctypes
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import click
import pytest

from expseek.knowledge import Change
from expseek.settings import Settings
from tests.knowledge.support import child, learned, lessons, run

pytestmark = [
    pytest.mark.usefixtures("endpoint", "open_umask"),
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's permissions"),
]
PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1


@pytest.fixture
def open_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def tree(folder):
    return [folder, *folder.rglob("*")]


def open_to_others(folder):
    return [path for path in tree(folder) if path.stat().st_mode & 0o077]


def test_a_new_home_is_private_throughout(kb, home):
    kb("add", "Check.")
    kb("search", "check")
    assert (home / "knowledge" / "chroma").is_dir()
    assert open_to_others(home) == []


@pytest.mark.parametrize("is_default", [True, False])
def test_a_store_that_was_open_is_closed_at_its_next_use(tmp_path, monkeypatch, is_default):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.delenv("EXPSEEK_HOME")
    if not is_default:
        monkeypatch.setenv("EXPSEEK_HOME", str(tmp_path / "shared"))
    home = Settings().home
    run("knowledge.commit('Add', [Experience(action='a')]); knowledge.snapshot().search('a')")
    for path in tree(home):
        path.chmod(0o755 if path.is_dir() else 0o644)
    assert run("print(knowledge.snapshot().revision)") == "1"
    assert open_to_others(home) == ([] if is_default else [home])


def test_a_killed_draft_is_private_and_goes_at_the_next_write(hosted, home, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    hosted.commit("Add", lessons(1))
    code = """
        with knowledge.draft() as draft:
            draft.snapshot().search("lesson")
            print(draft.home)
            input()
    """
    with child(code) as process:
        draft = Path(process.stdout.readline().strip())
        hosted.commit("While it lives", lessons(2))
        assert (draft / "knowledge" / "journal.sqlite3").exists()
        process.kill()
        process.wait()
    assert (list(temporary.iterdir()), open_to_others(home)) == ([], [])
    hosted.commit("After it", lessons(3))
    assert list(draft.parent.iterdir()) == []


def test_the_editors_file_is_private_and_in_the_home(kb, home, monkeypatch):
    opened = []

    def edit(filename):
        opened.append(Path(filename))
        assert (opened[0].is_relative_to(home), open_to_others(home)) == (True, [])

    monkeypatch.setattr(click, "edit", edit)
    kb("edit", kb("add", "Check.")["id"])
    assert not opened[0].exists()


def unprivileged(*arguments):
    """Root heeds permissions too, once it lacks the capability to override them."""
    prctl = ctypes.CDLL(None).prctl
    return subprocess.run(
        [sys.executable, "-m", "expseek", "kb", *arguments, "--json"],
        preexec_fn=lambda: prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0),
        capture_output=True,
        text=True,
    )


def read_only(folder):
    for path in tree(folder):
        path.chmod(stat.S_IMODE(path.stat().st_mode) & ~0o222)


def test_a_read_only_home_can_be_read_and_searched(hosted, kb, home):
    hosted.commit("Add", [*lessons(3), learned("one", id="one")])
    hosted.propose(Change(message="Learn", put=[learned("two")]), "it waits")
    commands = [["list"], ["log"], ["diff"], ["proposals"], ["show", "one"], ["export", "pack"]]
    expected = [kb(*command) for command in commands]
    nearest = [entry["id"] for entry in kb("search", "lesson 1")]
    read_only(home)
    refused = unprivileged("add", "More.")
    assert (refused.returncode, "permissions" in refused.stderr) == (1, True)
    assert [json.loads(unprivileged(*command).stdout) for command in commands] == expected
    assert [e["id"] for e in json.loads(unprivileged("search", "lesson 1").stdout)] == nearest


@pytest.mark.parametrize("lost", ["nothing", "*-shm"])
def test_a_read_only_copy_has_what_is_still_in_its_log(hosted, home, lost):
    hosted.commit("First", lessons(1))
    code = """
        import sqlite3
        reader = sqlite3.connect(knowledge.journal.database.path)
        reader.execute("SELECT * FROM revisions").fetchall()
        knowledge.commit("Second", [Experience(action="later")])
        os.kill(os.getpid(), signal.SIGKILL)
    """
    run(code, -signal.SIGKILL)
    shutil.copytree(home, "copy", ignore=shutil.ignore_patterns(lost))
    assert Path("copy/knowledge/journal.sqlite3-wal").stat().st_size
    read_only(Path("copy"))
    log = json.loads(unprivileged("log", "--home", "copy").stdout)
    assert [line["message"] for line in log] == ["Second", "First"]
