"""What a job does with servers that fail. These stand in for LangGraph's on loopback."""

import json
from pathlib import Path

import pytest
from PIL import Image

from expseek import Settings, create_graph
from expseek.errors import InputError
from expseek.images import ImageStore
from expseek.traces import read_trace
from tests.support.loopback import CUT, Response
from tests.support.school import Teacher, pupil, write_tasks
from tests.support.scripted import answer, call

UNGUIDED = ("--arms", "none", "--json")


@pytest.fixture
def script(scripted):
    return scripted(pupil(), Teacher())


def event(name, data):
    body = f"event: {name}\ndata: {json.dumps(data)}\n\n"
    return Response(body, headers={"Content-Type": "text/event-stream"})


def running(**settings):
    graph = create_graph(settings=Settings(home="worker", **settings))

    def run(request):
        asked = request.json
        try:
            (parcel,) = graph.stream(asked["input"], context=asked["context"], stream_mode="custom")
        except InputError as error:
            return event("error", {"error": type(error).__name__, "message": str(error)})
        return event("custom", parcel)

    return run


def options_for(*servers):
    return [part for server in servers for part in ("--server", server.url)]


@pytest.mark.parametrize(
    ("reply", "code", "complaint"),
    [
        (Response(status=401), 2, "set EXPSEEK_SERVER_API_KEY"),
        (Response(status=404), 2, "no graph named expseek"),
        (Response(status=502), 1, "no server answers"),
        ("<html>", 1, "no server answers"),
        (event("metadata", {}), 1, "did not finish the run"),
        (event("error", {"error": "ServiceError"}), 1, "its log says why"),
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


def test_the_unlearned_arm_takes_no_bands_from_a_servers_runs(script, serve, cli):
    server = serve(running())
    cli("eval", write_tasks(), "--server", server.url, "--rollouts", 15, *UNGUIDED)
    arms = ("--arms", "unlearned,full", "--seed", 1, "--json")
    folder = Path(cli("eval", write_tasks(), "--server", server.url, *arms).json["traces"])
    for arm, has_bands in (("unlearned", False), ("full", True)):
        traces = map(read_trace, folder.glob(f"{arm}/*.jsonl"))
        assert {bool(trace.get("bands")) for trace in traces} == {has_bands}


def test_a_task_that_one_server_fails_is_tried_on_the_other(script, serve, cli):
    refused = event("error", {"error": "InputError", "message": "no readable document"})
    servers = [serve(lambda _: refused) for _ in range(2)]
    failed = cli("eval", write_tasks(), *options_for(*servers), *UNGUIDED)
    none = json.loads(failed.out)["arms"]["none"]
    assert (failed.code, "no readable document" in failed.err) == (1, True)
    assert (none["n"], none["unscored"]) == (4, 4)
    assert [len(server.requests) for server in servers] == [4, 4]


def test_runs_on_a_draft_are_made_here(script, serve, cli, caplog):
    server = serve(lambda _: Response(status=500))
    outcome = cli("learn", write_tasks(), "--rollouts", 2, "--review", "--server", server.url)
    assert (outcome.code, server.requests) == (0, [])
    assert caplog.text.count("servers cannot read a draft") == 1


def test_a_server_that_is_back_gets_the_run_when_the_other_dies_too(script, serve, cli):
    replies = iter([lambda _: CUT, running()])
    restarted, dead = serve(lambda request: next(replies)(request)), serve(lambda _: CUT)
    done = cli("eval", write_tasks(), "--limit", 1, *options_for(restarted, dead), *UNGUIDED)
    assert (done.json["arms"]["none"]["unscored"], len(dead.requests)) == (0, 1)


def test_a_run_that_meets_an_outage_on_one_server_is_made_on_the_other(script, serve, cli, caplog):
    assert cli("kb", "add", "Look twice.").code == 0
    Path("worker").mkdir()
    Path("worker/knowledge").symlink_to(Settings().home / "knowledge")
    down = serve(lambda _: Response(status=401)).url
    servers = serve(running(guide_base_url=down)), serve(running())
    command = ("eval", write_tasks(), "--arms", "skills-only", "--workers", 1, "--json")
    assert cli(*command, *options_for(*servers)).json["arms"]["skills-only"]["unscored"] == 0
    assert caplog.text.count(f"a run on {servers[0].url} met an outage") == 1
    assert [len(server.requests) for server in servers] == [1, 4]
    alone = cli(*command, "--seed", 1, *options_for(servers[0]))
    assert (alone.code, json.loads(alone.out)["arms"]["skills-only"]["unscored"]) == (1, 4)


def test_a_login_in_the_address_is_sent_and_never_shown_or_saved(script, serve, cli):
    server = serve(lambda _: event("error", {"error": "InputError", "message": "no document"}))
    done = cli(
        "eval", write_tasks(), "--server", server.url.replace("//", "//me:secret@"), "--json"
    )
    folder = Path(json.loads(done.out)["traces"])
    saved = "".join(path.read_text() for path in folder.rglob("*.json*"))
    assert server.url in saved and "secret" not in saved + done.out + done.err
    assert server.requests[0].headers["authorization"] == "Basic bWU6c2VjcmV0"


@pytest.mark.parametrize(
    ("job", "server", "complaint"),
    [
        (["--max-run-tokens", 5], {}, "its --max-run-tokens is 10000000, and the job's is 5"),
        ([], {"save_traces": False}, "it saves no traces"),
        (["--web"], {}, "it has the web off"),
        (["--arms", "judge"], {"judge_model": "agent"}, "its judge model is agent, not guide"),
        ([], {"docs": "tasks.jsonl"}, "its --docs does not hold the same files"),
    ],
)
def test_a_server_that_would_ignore_a_setting_refuses(script, serve, cli, job, server, complaint):
    tasks = write_tasks()
    code, _, error = cli("eval", tasks, "--server", serve(running(**server)).url, *job)
    assert (code, script.bodies["agent"]) == (2, [])
    assert complaint in error


def test_a_server_s_own_min_confidence_does_not_reach_a_job(scripted, serve, cli):
    scripted(pupil(lambda _: True))
    server = serve(running(min_confidence=0.5))
    done = cli("eval", write_tasks(), "--server", server.url, *UNGUIDED)
    assert done.json["arms"]["none"]["accuracy"] == 1


def test_a_run_comes_back_with_its_tokens_and_the_images_of_its_tools(scripted, serve, cli, home):
    Path("docs").mkdir()
    Image.new("RGB", (30, 20), "red").save("docs/lighthouse.bmp")
    scripted([call("image_search", query="lighthouse"), answer("1874")] * 2)
    command = ("eval", write_tasks(), "--limit", 1, "--docs", "docs", *UNGUIDED)

    def seen(home, *options):
        folder = Path(cli(*command, "--home", home, *options).json["traces"], "none")
        steps = read_trace(*folder.glob("*.jsonl"))["steps"]
        pictures = [ImageStore(home / "images").data_url(image) for image in steps[0]["images"]]
        return pictures, [(step["tokens"], step["token_entropies"]) for step in steps]

    pictures, tokens = seen(home, "--server", serve(running(docs="docs")).url)
    assert len(pictures) == 1 and all(entropies for _, entropies in tokens)
    assert (pictures, tokens) == seen(Path("alone"))
