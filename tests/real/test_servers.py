"""learn and eval on two `langgraph dev` workers that read a real Chroma server."""

import itertools
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from PIL import Image

from expseek.images import ImageStore
from expseek.traces import TraceStore
from tests.support.runs import REPOSITORY
from tests.support.school import Teacher, numbered_facts, own, pupil, write_tasks
from tests.support.scripted import answer, call
from tests.support.served import chroma_run, langgraph_dev

UNGUIDED = ("--arms", "none", "--json")


def alike(request):
    """Vectors by which every lesson is relevant to every question."""
    texts = enumerate(request.json["input"])
    return {"data": [{"index": n, "embedding": [1, len(text) % 5 / 9]} for n, text in texts]}


@pytest.fixture
def script(scripted, serve, monkeypatch):
    monkeypatch.setenv("EXPSEEK_EMBEDDING_MODEL", "alike")
    monkeypatch.setenv("EXPSEEK_EMBEDDING_BASE_URL", serve(alike).url)
    return scripted(pupil(), Teacher())


@pytest.fixture
def chroma(tmp_path, monkeypatch):
    with chroma_run(tmp_path / "db") as url:
        monkeypatch.setenv("EXPSEEK_CHROMA_URL", url)
        yield url


@pytest.fixture
def workers(script, chroma, tmp_path, monkeypatch):
    with ExitStack() as stack:
        urls = [
            stack.enter_context(
                langgraph_dev(folder, "--n-jobs-per-worker", "8", EXPSEEK_HOME=str(folder))
            )
            for folder in (tmp_path / "a", tmp_path / "b")
        ]
        monkeypatch.setenv("EXPSEEK_SERVER", ",".join(urls))
        yield urls


def runs_in(folder):
    store = TraceStore(Path(folder))
    return [store.get(run_id) for run_id in store.run_ids()]


def test_two_workers_share_a_job_and_one_may_die(
    script, chroma, workers, cli, tmp_path, home, monkeypatch
):
    """One test, because a worker takes seconds to start."""
    assert cli("learn", write_tasks(), "--rollouts", 2).code == 0
    (tip,) = own(cli, "experience")
    assert all(runs_in(tmp_path / name / "traces") for name in "ab")
    assert not list(tmp_path.glob("[ab]/knowledge/journal*"))

    latest = cli("kb", "log", "--json").json[0]
    report = cli("eval", write_tasks(), "--arms", "always", "--json").json
    for run in runs_in(f"{report['traces']}/always"):
        assert run["run"]["revision"] == latest["revision"]
        assert tip["id"] in run["run"]["briefing"]["retrieved"]
        assert run["steps"][0]["guidance"] and run["steps"][0]["token_entropies"]

    shutil.copytree(REPOSITORY / "examples" / "docs", "copy")
    assert cli("eval", write_tasks(), "--docs", "copy", "--arms", "always").code == 0
    Path("copy/ferry.md").write_text("The ferry no longer runs.")
    for change, complaint in [
        (("--docs", "copy"), "its --docs does not hold the same files"),
        (("--model", "other"), "its model is agent, not other"),
        (("--home", "elsewhere"), "its revision 1 is of another knowledge base"),
    ]:
        with monkeypatch.context() as patch:
            if "--home" in change:
                patch.delenv("EXPSEEK_CHROMA_URL")
                assert cli("kb", "add", "Look twice.", *change).code == 0
            paid = len(script.bodies["agent"])
            code, _, error = cli("eval", write_tasks(), *change)
        assert (code, len(script.bodies["agent"])) == (2, paid)
        assert complaint in error

    script.replies["agent"] = [answer("red")]
    Image.new("RGB", (20, 20), "red").save("red.png")
    pictured = write_tasks({"Which colour is it?": ("red", "")}, image="red.png")
    (run,) = runs_in(cli("eval", pictured, *UNGUIDED).json["traces"] + "/none")
    shown = ImageStore(home / "images").data_url(run["run"]["images"][0])
    assert run["grade"]["correct"] and shown in str(script.bodies["agent"][-1])

    _interrupt_a_job(script)
    _kill_the_job_and_then_a_worker(script, workers[0], cli)

    chroma.process.kill()
    chroma.process.wait()
    with chroma_run(tmp_path / "new", urlsplit(chroma).port):
        command = ("eval", write_tasks(), "--home", "elsewhere", *UNGUIDED)
        assert cli("kb", "publish", "--home", "elsewhere").code == 0
        assert cli(*command).json["arms"]["none"]["unscored"] == 0

        workers[1].process.kill()
        code, _, error = cli(*command, "--seed", 5)
        assert code == 1 and "no server answers" in error


def test_ctrl_c_ends_the_runs_in_flight(script):
    _interrupt_a_job(script)


def _interrupt_a_job(script):
    calls = itertools.count(1)

    def agent(_):
        if (number := next(calls)) == 2:
            job.send_signal(signal.SIGINT)
        time.sleep(0.5)
        return call(query=f"lighthouse {number}")

    script.replies["agent"] = agent
    command = ("eval", write_tasks(), *UNGUIDED, "--seed", "7", "--workers", "2")
    with subprocess.Popen([sys.executable, "-m", "expseek", *command]) as job:
        assert job.wait(120) == 130
    time.sleep(1.2)
    so_far = next(calls)
    time.sleep(0.7)
    assert next(calls) == so_far + 1 < 20  # Left to end, the two runs would make 60 calls.


def _kill_the_job_and_then_a_worker(script, victim, cli):
    facts, asked, calls = numbered_facts(12), [], itertools.count(1)
    command = ("eval", write_tasks(facts), *UNGUIDED)
    all_four_running = threading.Barrier(4, victim.process.kill)

    def agent(body):
        asked.append(body["messages"][1]["content"])
        number = next(calls)
        if number == 4:
            job.kill()
        elif 4 < number <= 8:
            all_four_running.wait(60)
        return answer("1874")

    script.replies["agent"] = agent
    with subprocess.Popen([sys.executable, "-m", "expseek", *command, "--workers", "1"]) as job:
        assert job.wait(120) < 0
    report = cli(*command, "--workers", 4).json

    none = report["arms"]["none"]
    assert (none["n"], none["runs"], none["accuracy"], none["unscored"]) == (12, 12, 1, 0)
    assert Counter(r["run"]["question"] for r in runs_in(f"{report['traces']}/none")) == Counter(
        list(facts)
    )
    assert [asked.count(question) for question in list(facts)[:3]] == [1, 1, 1]
    assert len(asked) == 12 + 1 + 2  # The run that the job's death cut short, and the victim's two.
    assert report["usage"]["model_calls"] == 9
