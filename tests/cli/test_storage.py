"""What runs leave in the home, who can read it, and how it goes."""

import base64
import io
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from PIL import Image

from expseek import Settings, create_graph
from expseek.middleware import ExperienceMiddleware
from expseek.traces import TraceStore
from tests.support.loopback import CUT
from tests.support.runs import INPUT, QUESTION, RIGHT, SEARCH, ask, by_turn
from tests.support.school import Teacher, own, write_tasks
from tests.support.scripted import call

THREAD = {"configurable": {"thread_id": "1"}}
EVAL = ("eval", "tasks.jsonl", "--arms", "none", "--limit", 1, "--json")


@pytest.fixture
def used(scripted, cli):
    """A home that has been asked with an image, and evaluated. Returns the evaluation's run."""
    scripted(by_turn(SEARCH, RIGHT), Teacher())
    Image.new("RGB", (8, 8), "red").save("red.png")
    assert cli("ask", QUESTION, "--image", "red.png").code == 0
    write_tasks()
    (trace,) = Path(cli(*EVAL).json["traces"]).glob("none/*.jsonl")
    return trace.stem


def run_files(home):
    """Those that hold anything, apart from the knowledge, the documents and the runs' index."""
    files = [path for path in home.rglob("*") if path.is_file() and path.stat().st_size]
    others = {"knowledge", "indexes", "index.sqlite"}
    return [path for path in files if not others & set(path.relative_to(home).parts)]


def holds(folder, text):
    return any(text.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_runs_images_and_replies_are_private(used, home):
    folders = [home / name for name in ("traces", "images", "evaluations", "cache")]
    paths = [*folders, *(path for folder in folders for path in folder.rglob("*"))]
    assert [path for path in paths if path.stat().st_mode & 0o077] == []


def test_a_killed_job_leaves_no_part_of_a_run(scripted, home, tmp_path):
    def reply(body):
        if len(body["messages"]) == 2:
            return SEARCH
        job.kill()
        return CUT

    scripted(reply)
    write_tasks()
    (temporary := tmp_path / "temporary").mkdir()
    command = [sys.executable, "-m", "expseek", *map(str, EVAL)]
    job = subprocess.Popen(command, env=os.environ | {"TMPDIR": str(temporary)})
    assert job.wait() < 0
    assert (list(temporary.rglob("*.jsonl")), list(home.rglob("*.jsonl"))) == ([], [])
    assert not home.stat().st_mode & 0o077


def test_all_means_all_but_another_programs_files(used, cli, home):
    theirs = [home / "evaluations/a/b/rows.jsonl", home / "images/.mine/a.png", home / "cache/x"]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("{}\n")
    deleted = cli("traces", "delete", "--all", "--json").json["deleted"]
    assert (len(deleted), used in deleted) == (2, True)
    assert sorted(run_files(home)) == sorted(theirs)
    assert not holds(home / "traces", "lighthouse")


def test_an_evaluations_run_is_listed_given_feedback_and_deleted_by_id(used, cli, home):
    assert cli("feedback", used[:-2], "--bad", "--answer", "1875").code == 0
    (listed,) = [run for run in cli("traces", "list", "--json").json if run["evaluation"]]
    assert (listed["run_id"], listed["graded_by"]) == (used, "feedback")
    cli("learn", "--from-traces", "--only", "banks")
    assert own(cli, "answer")[0]["sources"][0]["run_id"] == used
    assert cli("traces", "delete", used).code == 0
    assert list((home / "evaluations").iterdir()) == list(home.rglob(f"{used}*")) == []


@pytest.mark.parametrize("everything", [False, True])
def test_deleting_needs_no_space(used, cli, home, everything):
    (run,) = TraceStore(home / "traces").run_ids()
    command = [sys.executable, "-m", "expseek", "traces", "delete", "--all" if everything else run]
    no_writes = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh"]
    done = subprocess.run([*no_writes, *command], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert not holds(home / "traces", "Skarrow")
    assert len(cli("traces", "list", "--json").json) == (not everything)


def test_an_age_limit_removes_all_that_is_older(used, home, monkeypatch):
    long_ago = time.time() - 3 * 86_400
    for path in home.rglob("*"):
        os.utime(path, (long_ago, long_ago))
    ask(max_trace_days=4)
    assert len(list(home.rglob("*.jsonl"))) == 3
    monkeypatch.setenv("EXPSEEK_MAX_TRACE_DAYS", "2")
    ask()
    assert [path.parent.name for path in run_files(home)] == ["traces"] * 2


def test_a_size_limit_keeps_the_newest_runs_and_one_that_is_paused(scripted, cli, home):
    scripted(by_turn(SEARCH, RIGHT))
    store = TraceStore(home / "traces")
    graph = create_graph(checkpointer=InMemorySaver())
    paused = graph.invoke(INPUT, THREAD, context={"step": True})["run_id"]
    room = 2.5 * store.size(ask()["run_id"]) / 10**6
    runs = [cli("ask", QUESTION, "--max-trace-mb", room, "--json").json["run_id"] for _ in range(3)]
    assert set(store.run_ids()) == {paused, *runs[1:]}


def test_a_graph_without_traces_works_and_writes_nothing(scripted, home):
    script = scripted(by_turn(call("run_python", code="print(image_1.size)"), RIGHT))
    Image.new("RGB", (8, 6), "red").save(png := io.BytesIO(), "PNG")
    image = {"type": "image", "base64": base64.b64encode(png.getvalue()).decode()}
    asked = {"messages": [("user", [{"type": "text", "text": QUESTION}, image])]}
    settings = Settings(save_traces=False, trigger="always")
    graph = create_graph(settings=settings, checkpointer=InMemorySaver())
    first = graph.invoke(asked, THREAD, context={"step": True})
    result = graph.invoke(Command(resume=True), THREAD, context={"step": False})
    assert (result["answer"], result["run_id"]) == ("1874", first["run_id"])
    assert "data:image" in str(script.bodies["agent"][-1])
    assert (run_files(home), holds(home, QUESTION)) == ([], False)
    if "run_python" in script.prompts("agent")[0]:
        assert "(8, 6)" in result["steps"][0]["observation"]


def test_what_a_host_redacts_before_the_graph_is_never_stored(scripted, home):
    def redact(state):
        (asked,) = state["messages"]
        return {"messages": [HumanMessage(asked.text.replace("ann@x.org", "[EMAIL]"), id=asked.id)]}

    scripted(by_turn(SEARCH, RIGHT))
    host = StateGraph(MessagesState).add_sequence([redact, ("research", create_graph())])
    host.add_edge(START, "redact").compile().invoke({"messages": [f"ann@x.org asks: {QUESTION}"]})
    assert (holds(home, "[EMAIL] asks"), holds(home, "ann@x.org")) == (True, False)


def test_a_graph_without_traces_gets_provisional_bands(scripted):
    scripted(by_turn(SEARCH, RIGHT))
    graph = create_graph(settings=Settings(save_traces=False, trigger="never"))
    bands = [graph.invoke(INPUT)["bands"] for _ in range(11)]
    assert (bands[9], bands[10]["answer"]["origin"]) == ({}, "provisional")


def test_the_middleware_and_ask_can_do_without_traces_and_jobs_cannot(scripted, cli, home):
    script = scripted([RIGHT])
    middleware = ExperienceMiddleware(settings=Settings(save_traces=False, trigger="always"))
    chat = ChatOpenAI(model="agent", base_url=script.url, api_key="k")
    result = create_agent(chat, [], middleware=[middleware]).invoke(INPUT)
    assert "1874" in result["answer"]
    assert cli("ask", QUESTION, "--no-save-traces", "--json").json["answer"] == "1874"
    assert (run_files(home), holds(home, QUESTION)) == ([], False)
    refused = cli("learn", write_tasks(), "--no-save-traces")
    assert (refused.code, "--save-traces" in refused.err) == (2, True)
