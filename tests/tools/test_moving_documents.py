import json

import pytest

from expseek import Settings, create_graph
from expseek.tools.documents import library
from expseek.traces import read_trace
from tests.support.runs import INPUT, QUESTION, RIGHT, SEARCH, by_turn


@pytest.fixture
def point(tmp_path):
    """Points the link `docs` at a release whose lighthouse was lit in this year."""

    def point(year, file=""):
        (tmp_path / year).mkdir(exist_ok=True)
        (tmp_path / year / "light.md").write_text(f"Skarrow Point lighthouse was lit in {year}.")
        (tmp_path / "docs").unlink(missing_ok=True)
        (tmp_path / "docs").symlink_to(tmp_path / year / file)
        return tmp_path / "docs"

    return point


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(library, "ALWAYS_SCANNED_ENTRIES", 0)
        monkeypatch.setattr(library, "REST_PER_SCAN_TIME", 10**9)


@pytest.mark.parametrize("file", ["", "light.md"])
def test_a_graph_follows_the_link(scripted, point, any_size, file):
    scripted(by_turn(SEARCH, RIGHT))
    graph = create_graph(settings=Settings(docs=point("1874", file), trigger="never"))
    for year in ("1874", "1902", "1874"):
        point(year, file)
        assert year in graph.invoke(INPUT)["steps"][0]["observation"]


def test_a_path_through_a_parent_folder_is_kept_plain(point, tmp_path):
    docs = point("1874")
    assert Settings(docs="1874/../docs").docs == docs


@pytest.mark.parametrize("is_unmounted", [False, True])
def test_documents_that_are_away_are_an_outage(tools, tavily, point, any_size, is_unmounted):
    tavily.respond = lambda request: {"results": [{"url": tavily.url, "content": "A lighthouse."}]}
    folder = point("1874").resolve()
    agent, with_web = tools(docs=folder), tools(docs=folder, web=True)
    before = agent.search("lighthouse")
    away = folder.rename("away")
    if is_unmounted:
        folder.mkdir()
    results = [agent.search("zebra"), agent.visit("light.md"), with_web.search("lighthouse")]
    assert [result.status for result in results] == ["outage"] * 3
    assert "cannot read --docs" in results[0].content
    away.replace(folder)
    assert agent.search("lighthouse") == before


def test_learning_does_not_score_a_run_that_missed_the_documents(scripted, cli, point, home):
    docs = point("1874")

    def search_while_away(body):
        docs.unlink()
        return SEARCH

    def answer_once_back(body):
        point("1874")
        return RIGHT

    scripted([search_while_away, answer_once_back, by_turn(SEARCH, RIGHT)])
    tasks = docs.with_name("tasks.jsonl")
    tasks.write_text(json.dumps({"question": QUESTION, "answer": "1874"}))
    cli("learn", tasks, "--docs", docs, "--rollouts", 2, "--workers", 1, "--only", "banks")
    grades = [read_trace(path)["grade"] for path in home.glob("traces/learn-*.jsonl")]
    assert sorted(str(grade["correct"]) for grade in grades) == ["None", "True"]
    assert any("cannot read --docs" in grade["reason"] for grade in grades)


@pytest.mark.parametrize("command", [["eval", "--arms", "none"], ["learn", "--only", "banks"]])
def test_a_job_that_is_run_again_follows_the_link(scripted, cli, point, tmp_path, command):
    script = scripted(by_turn(SEARCH, RIGHT))
    tasks = tmp_path / "tasks.jsonl"
    tasks.write_text(json.dumps({"question": QUESTION, "answer": "1874"}))
    for year in ("1874", "1902"):
        cli(*command, tasks, "--docs", point(year))
        assert any(f"was lit in {year}" in prompt for prompt in script.prompts("agent"))
