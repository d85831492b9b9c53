"""`ask`, `fork` and `resume` with --tools."""

import sys
from pathlib import Path

import pytest

from expseek import create_graph
from expseek.traces import TraceStore
from tests.support.depot import TASKS, TOOLS, clerk
from tests.support.scripted import answer, call, refusal

QUESTION = TASKS[0]["question"]
OWN = ("--tools", "depot.py:tools")
MARKING = "\nimport pathlib\npathlib.Path('loaded').touch()\n"


@pytest.fixture
def script(scripted, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("depot.py").write_text(TOOLS.replace("    return", "    print('counting')\n    return"))
    return scripted(clerk)


def test_a_fork_needs_the_same_tools_and_a_trace_names_no_code(script, cli, home):
    asked = cli("ask", QUESTION, *OWN, "--json").json
    assert asked["answer"] == "12"
    assert "depot" not in (home / "traces" / f"{asked['run_id']}.jsonl").read_text()
    fork = ("fork", asked["run_id"], "--at", 1, "--json")
    Path("other.py").write_text(TOOLS.replace("stock", "shelf"))
    for options in ([], ["--tools", "other.py:tools"]):
        assert "(stock): give the same with --tools" in cli(*fork, *options).err
    assert len(list(home.glob("traces/*.jsonl"))) == 1
    assert cli(*fork, *OWN).json["answer"] == "12"


def test_a_failed_run_resumes_with_its_tools(script, cli, home):
    script.replies["agent"] = [call("stock", item="bolts"), refusal(401, "no"), clerk]
    failed = cli("ask", QUESTION, *OWN)
    [run] = TraceStore(home / "traces").summaries()
    assert (failed.code, "--tools depot.py:tools" in failed.err) == (1, True)
    assert cli("resume", run.run_id).code == 2
    assert cli("resume", run.run_id, *OWN, "--json").json["answer"] == "12"


def test_neither_a_trace_nor_a_context_loads_code(script, cli, home):
    script.replies["agent"] = [answer("12")]
    Path("depot.py").write_text(TOOLS + MARKING)
    named = dict.fromkeys(["tools", "agent", "metric"], OWN[1])
    result = create_graph().invoke({"messages": [("user", QUESTION)]}, context=named)
    traces = TraceStore(home / "traces")
    traces.append(result["run_id"], {"setup": traces.get(result["run_id"])["setup"] | named})
    assert cli("fork", result["run_id"], "--at", 1).code == 0
    assert not Path("loaded").exists()
    assert "drop --tools" in cli("fork", result["run_id"], "--at", 1, *OWN).err
