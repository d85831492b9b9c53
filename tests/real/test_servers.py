"""learn and eval on two `langgraph dev` workers that read a real Chroma server."""

import itertools
import subprocess
import sys
import threading
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from PIL import Image

from expseek.images import ImageStore
from expseek.traces import TraceStore
from tests.support.loopback import Response
from tests.support.school import Teacher, numbered_facts, own, pupil, write_tasks
from tests.support.scripted import answer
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
def workers(script, tmp_path, monkeypatch):
    with ExitStack() as stack:
        monkeypatch.setenv("EXPSEEK_CHROMA_URL", stack.enter_context(chroma_run(tmp_path / "db")))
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


def test_two_workers_share_a_job_and_one_may_die(script, workers, cli, tmp_path, home, monkeypatch):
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
        assert run["steps"][0]["guidance"] and run["steps"][0]["signals"]

    for change, complaint in [
        (("--model", "other"), "its model is agent, not other"),
        (("--home", "elsewhere"), "its revision 1 is of another knowledge base"),
    ]:
        with monkeypatch.context() as patch:
            patch.delenv("EXPSEEK_CHROMA_URL")
            assert cli("kb", "add", "Look twice.", "--home", "elsewhere").code == 0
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

    _kill_the_job_and_then_a_worker(script, workers[0], cli)

    workers[1].process.kill()
    code, _, error = cli("eval", write_tasks(), "--seed", 5)
    assert code == 1 and "no server answers" in error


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


@pytest.mark.parametrize(
    ("reply", "code", "complaint"),
    [
        (Response(status=401), 2, "set EXPSEEK_SERVER_API_KEY"),
        (Response(status=404), 2, "no graph named expseek"),
        (Response(status=502), 1, "no server answers"),
        ("<html>", 1, "no server answers"),
        ({}, 1, "did not finish the run"),
        ({"__error__": {"error": "ServiceError"}}, 1, "its log says why"),
    ],
)
def test_a_server_that_cannot_run_the_graph_is_named(
    script, serve, cli, monkeypatch, reply, code, complaint
):
    monkeypatch.setenv("LANGSMITH_API_KEY", "for LangSmith alone")
    server = serve(lambda _: reply)
    outcome = cli("eval", write_tasks(), "--server", server.url)
    assert outcome.code == code
    assert complaint in outcome.err and server.url in outcome.err
    assert "x-api-key" not in server.requests[0].headers


def test_a_task_that_one_server_fails_is_tried_on_the_other(script, serve, cli):
    refused = {"__error__": {"error": "InputError", "message": "no readable document"}}
    servers = [serve(lambda _: refused) for _ in range(2)]
    options = [part for server in servers for part in ("--server", server.url)]
    none = cli("eval", write_tasks(), *options, *UNGUIDED).json["arms"]["none"]
    assert (none["n"], none["unscored"]) == (4, 4)
    assert [len(server.requests) for server in servers] == [4, 4]


def test_runs_on_a_draft_are_made_here(script, serve, cli, caplog):
    server = serve(lambda _: Response(status=500))
    outcome = cli("learn", write_tasks(), "--rollouts", 2, "--review", "--server", server.url)
    assert (outcome.code, server.requests) == (0, [])
    assert caplog.text.count("servers cannot read a draft") == 1
