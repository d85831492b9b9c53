import io
import json
import os
import subprocess
import sys
import threading
import time

import pytest

from expseek import Settings
from expseek.run import assemble
from expseek.traces import read_trace
from expseek.traces.format import settings_of, setup_of
from tests.support.loopback import CUT
from tests.support.runs import QUESTION, REPOSITORY, RIGHT, SEARCH, ask, by_turn
from tests.support.scripted import advice, answer, call, completion, refusal

AGAIN = call(query="Skarrow Point keeper")


@pytest.fixture
def typed(monkeypatch):
    return lambda text: monkeypatch.setattr(sys, "stdin", io.StringIO(text))


def texts(result):
    return [step["guidance"] and step["guidance"]["text"] for step in result["steps"]]


def only_trace(home):
    (path,) = home.glob("traces/*.jsonl")
    return read_trace(path)


@pytest.mark.parametrize(
    ("keys", "given"),
    [
        ("\n\n", "Check the date in the source."),
        ("?\nn\n\n", None),
        ("w\nMine.\n\n", "Mine."),
        ("e\n\n", "Check the year in the source."),
    ],
)
def test_ask_stops_at_each_gate(scripted, cli, typed, monkeypatch, keys, given):
    script = scripted([SEARCH, RIGHT])
    monkeypatch.setenv("VISUAL", "sed -i.old s/date/year/")
    typed(keys)
    outcome = cli("ask", QUESTION, "--step", "--json", "--band", "process=0:0.01")
    assert texts(outcome.json) == [given, None]
    assert outcome.err.index("Check the date") < outcome.err.index("Enter accepts")
    assert (len(script.bodies["agent"]), len(script.bodies["guide"])) == (2, 1)


@pytest.mark.parametrize("keys", ["q\n", ""])
def test_a_run_left_at_a_pause_is_resumed(scripted, cli, typed, home, keys):
    script = scripted([SEARCH, RIGHT])
    typed(keys)
    left = cli("ask", QUESTION, "--step", "--trigger", "always")
    run_id = only_trace(home)["run_id"]
    assert (left.code, left.out) == (130, "")
    assert run_id in left.err
    typed("w\nMine.\n\n")
    assert texts(cli("resume", run_id, "--step", "--json").json) == ["Mine.", None]
    assert (len(script.bodies["agent"]), len(script.bodies["guide"])) == (2, 1)


@pytest.mark.parametrize(
    ("options", "given", "guide_calls"),
    [
        (["--guidance", "Mine."], "Mine.", 0),
        (["--no-guidance"], None, 0),
        ([], "Second thoughts.", 1),
        (["--trigger", "never"], None, 0),
        (["--band", "process=5:6"], None, 0),
    ],
)
def test_a_fork_keeps_the_earlier_steps_and_the_original(
    scripted, cli, home, options, given, guide_calls
):
    replies = by_turn(SEARCH, (AGAIN, 1.5), RIGHT)
    script = scripted(replies, [advice(), advice("Second thoughts.")])
    first = cli("ask", QUESTION, "--json", "--band", "process=0.5:1").json
    cli("feedback", first["run_id"], "--good")
    original = home / "traces" / f"{first['run_id']}.jsonl"
    saved = original.read_bytes()
    fork = cli("fork", first["run_id"][:-2], "--at", 2, "--json", *options).json

    assert fork.keys() == first.keys()
    assert (fork["steps"][0], texts(fork)) == (first["steps"][0], [None, given, None])
    assert (len(script.bodies["agent"]), len(script.bodies["guide"])) == (4, 1 + guide_calls)
    heard = script.bodies["agent"][-1]["messages"][-1]["content"]
    assert (given in heard) if given else ("<guidance>" not in heard)
    assert fork["usage"]["model_calls"] == sum(s["usage"]["model_calls"] for s in fork["steps"])
    assert original.read_bytes() == saved
    trace = read_trace(home / "traces" / f"{fork['run_id']}.jsonl")
    assert (trace["forked_from"], trace["forked_at"]) == (first["run_id"], 2)
    assert "grade" not in trace
    assert all(step["tokens"] for step in trace["steps"])


def test_a_fork_sends_an_answer_back_or_lets_it_stand(scripted, cli):
    scripted([answer("1911"), SEARCH, RIGHT])
    first = cli("ask", QUESTION, "--json", "--trigger", "never").json
    fork = cli("fork", first["run_id"], "--at", 1, "--guidance", "Search first.", "--json").json
    assert fork["answer"] == "1874"
    assert cli("fork", fork["run_id"], "--at", 1, "--no-guidance").out == "1911\n"


def test_a_fork_forgets_what_the_guide_made_of_its_last_step(scripted, cli):
    guide = [refusal(401, "no"), completion("in 1874", tokens=[("in 1874", 0.1)], k=2)]
    scripted(by_turn(SEARCH, answer("1911"), RIGHT), guide)
    options = {"trigger": "always", "guide_steps": "answer", "guidance": "no-bank"}
    run = ask("When was it first lit?", guide_size="tiny", **options)
    assert run["steps"][1]["outage"]
    for _ in ("after a failure", "after a second reading"):
        run = cli("fork", run["run_id"], "--at", 2, "--json").json
        step = run["steps"][1]
        assert (run["answer"], step["notes"], step["outage"]) == ("1874", [], False)
    plain = cli("fork", run["run_id"], "--at", 2, "--no-guidance", "--json").json
    assert "reading" in step and "reading" not in plain["steps"][1]


def test_bad_forks_are_refused_and_leave_nothing(scripted, cli, home):
    scripted(by_turn(SEARCH, RIGHT))
    run_id, foreign = ask()["run_id"], ask(tools=[])["run_id"]
    for arguments, named in [
        ([run_id, "--at", 0], "steps 1 to 2"),
        ([run_id, "--at", 3], "steps 1 to 2"),
        ([run_id], "--at"),
        (["absent", "--at", 1], "no run"),
        ([run_id, "--at", 1, "--guidance", " "], "empty"),
        ([run_id, "--at", 1, "--guidance", "x", "--no-guidance"], "not both"),
        ([run_id, "--at", 1, "--model", "other"], "keeps its model"),
        ([foreign, "--at", 1], "tools of your own"),
    ]:
        outcome = cli("fork", *arguments)
        (line,) = outcome.err.splitlines()
        assert (outcome.code, named in line) == (2, True), line
    assert len(list(home.glob("traces/*.jsonl"))) == 2


def test_a_failed_run_resumes_with_its_own_settings_and_no_key(scripted, cli, home, monkeypatch):
    script = scripted([SEARCH, refusal(401, "no"), RIGHT])
    monkeypatch.setenv("OPENAI_API_KEY", "first-secret")
    searxng = ["--searxng-url", "http://me:second-secret@127.0.0.1:1"]
    assert cli("ask", QUESTION, "--temperature", 0.7, *searxng).code == 1
    for name in ("OPENAI_BASE_URL", "EXPSEEK_MODEL", "EXPSEEK_DOCS"):
        monkeypatch.delenv(name)
    refused = cli("resume", only_trace(home)["run_id"])
    assert (refused.code, "--searxng-url" in refused.err) == (2, True)
    result = cli("resume", only_trace(home)["run_id"], *searxng, "--json").json
    assert (result["answer"], script.bodies["agent"][-1]["temperature"]) == ("1874", 0.7)
    assert "error" not in only_trace(home)
    assert b"secret" not in next(home.glob("traces/*.jsonl")).read_bytes()
    assert cli("resume", result["run_id"], "--json").json == result
    assert len(script.bodies["agent"]) == 3


def test_between_two_addresses_the_user_chooses(scripted, cli, home):
    old = scripted([SEARCH, refusal(401, "no")])
    cli("ask", QUESTION)
    new = scripted([RIGHT])
    refused = cli("resume", run_id := only_trace(home)["run_id"])
    assert (refused.code, old.url in refused.err, "--base-url" in refused.err) == (2, True, True)
    assert not new.server.requests
    assert cli("resume", run_id, "--base-url", new.url).out == "1874\n"
    assert (len(old.bodies["agent"]), len(new.bodies["agent"])) == (2, 1)


@pytest.mark.parametrize(("given", "tokens"), [({}, 256), ({"max_tokens": 2048}, 2048)])
def test_a_tiny_model_goes_on_with_its_own_step_length(given, tokens):
    model = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
    trace = {"run": {"model": model}, "setup": setup_of(Settings(model=model, **given))}
    assert assemble(settings_of(trace, Settings(), given=[])).policy.step_tokens == tokens


def test_a_trace_cut_after_any_node_resumes_to_the_same_run(scripted, cli, home):
    script = scripted(by_turn(SEARCH, AGAIN, answer("1911"), RIGHT), judge=["yes"])
    whole = cli("ask", QUESTION, "--json", "--trigger", "judge", "--judge-model", "judge").json
    path = home / "traces" / f"{whole['run_id']}.jsonl"
    lines = path.read_bytes().splitlines(keepends=True)
    for kept in range(1, len(lines)):
        path.write_bytes(b"".join(lines[:kept]) + lines[kept][:20])
        paid = read_trace(path)["usage"]["model_calls"] - len(script.server.requests)
        result = cli("resume", whole["run_id"], "--json").json
        assert paid + len(script.server.requests) == whole["usage"]["model_calls"]
        assert [step["gate"] for step in result["steps"]] == [s["gate"] for s in whole["steps"]]
        assert (result["answer"], texts(result)) == (whole["answer"], texts(whole))


def test_a_killed_process_repeats_no_finished_call(scripted, serve, cli, home):
    killed = threading.Event()

    def page(request):
        if request.path == "/slow" and not killed.is_set():
            return killed.wait(120) and CUT
        return f"The lighthouse was first lit in 1874, says {request.path}."

    site = serve(page)
    first, quick, slow = (call("visit", url=f"{site.url}/{name}") for name in ("a", "b", "slow"))
    script = scripted(by_turn((first, 0.5), (quick + slow, 0.5), (RIGHT, 0.5)))
    options = ["--web", "--allow-host", site.host, "--band", "process=0:1,answer=5:6"]
    process = subprocess.Popen(
        [sys.executable, "-m", "expseek", "ask", QUESTION, *options],
        env=os.environ | {"PYTHONPATH": str(REPOSITORY)},
    )
    try:
        deadline = time.monotonic() + 120
        while not any(b'{"call":' in each.read_bytes() for each in home.glob("traces/*.jsonl")):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
    finally:
        process.kill()
        process.wait()
        killed.set()

    before = only_trace(home)
    result = cli("resume", before["run_id"], "--json").json
    assert (result["run_id"], result["answer"]) == (before["run_id"], "1874")
    paths = [request.path for request in site.requests]
    assert (paths.count("/a"), paths.count("/b")) == (1, 1)
    assert all(name in result["steps"][1]["observation"] for name in ("says /b", "says /slow"))
    assert len(script.bodies["agent"]) == 3
    assert len(script.bodies["guide"]) == sum(map(bool, texts(result)))
    unbroken = cli("ask", QUESTION, *options, "--seed", before["run"]["seed"], "--json").json
    gates = [json.dumps([step["gate"] for step in run["steps"]]) for run in (result, unbroken)]
    assert gates[0] == gates[1]
