import os
import pty
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import httpx2
import lxml.html
import pytest

from expseek import Settings
from expseek.errors import InputError
from expseek.knowledge import Calibration, Experience, KnowledgeBase
from expseek.viewer import show
from expseek.viewer.server import listen
from tests.support.runs import REPOSITORY
from tests.support.school import Teacher, numbered_facts, pupil, write_tasks
from tests.support.scripted import prompt_of
from tests.viewer.support import guidance, step, trace


def get(url, **options):
    return httpx2.get(url, trust_env=False, timeout=60, **options)


def tree(url):
    return lxml.html.fromstring(get(url).raise_for_status().text)


def test_it_prints_its_address_opens_a_browser_and_stops_on_interrupt(store):
    store.put(trace("first-run", "Why so?"))
    Path("browser").write_text('#!/bin/sh\necho "$1" > opening && mv opening opened')
    Path("browser").chmod(0o755)
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "expseek", "view", "fir", "--port", "0"]
    environment = os.environ | {"BROWSER": str(Path("browser").resolve()), "PYTHONPATH": REPOSITORY}
    with (
        os.fdopen(screen) as output,
        subprocess.Popen(command, stdout=terminal, env=environment) as view,
    ):
        os.close(terminal)
        try:
            url = output.readline().split()[1]
            assert url.startswith("http://127.0.0.1:")
            assert tree(url).findtext(".//h1") == "Why so?"
            for _ in range(200):
                time.sleep(0 if Path("opened").exists() else 0.1)
            assert Path("opened").read_text().strip() == url
        finally:
            view.send_signal(signal.SIGINT)
    assert view.returncode == 0


def test_only_this_machines_names_are_served(store, viewer):
    store.put(trace("run"))
    url = viewer()
    assert get(url, headers={"Host": "localhost:9"}).status_code == 200
    for host in ("example.org", "localhost.example.org", "127.0.0.1.example.org"):
        refused = get(f"{url}/runs/run", headers={"Host": host})
        assert (refused.status_code, "Why?" in refused.text) == (400, False)


def test_bad_input_says_why_and_loses_nothing(store, cli):
    for run_id in ("run-1", "run-2"):
        store.put(trace(run_id))
    saved = store.path("run-1").read_bytes()
    Path("notes.txt").write_text("notes")
    Path("empty").mkdir()
    with listen(0) as taken:
        for arguments, named in [
            (["absent"], "there is no run 'absent'"),
            (["x" * 5000], "there is no run"),
            (["run"], "2 ids start with"),
            (["absent/run.jsonl"], "there is no file or folder"),
            (["notes.txt"], "neither an expseek trace"),
            (["empty"], "there are no runs in empty"),
            (["--html", "a.html"], "name it"),
            ([store.folder, "--html", "a.html"], "holds 2 runs"),
            (["run-1", "--html", "absent/a.html"], "cannot write"),
            (["run-1", "--html", store.path("run-1")], "would write over a trace"),
            (["--port", taken.getsockname()[1]], "give another --port"),
        ]:
            refused = cli("view", *arguments)
            assert (refused.code, named in refused.err) == (2, True), refused.err
    assert store.path("run-1").read_bytes() == saved
    with pytest.raises(InputError, match="run_id"):
        show({"messages": []})


@pytest.mark.parametrize("as_path", [False, True])
def test_damaged_and_missing_runs_leave_the_rest_readable(store, viewer, as_path):
    store.put(trace("whole"))
    store.put(trace("doomed"))
    store.save(trace("odd", steps=[step(0, tool_calls=[3])]))
    store.save(trace("odder", steps=[step(0, entropy="high")], answer=4))
    store.path("broken").write_text(store.path("whole").read_text() + "not JSON\n")
    url = viewer(store.folder if as_path else None)
    assert "not a line of an expseek trace" in tree(url).text_content()
    store.delete(["doomed"])
    assert get(f"{url}/runs/whole").status_code == 200
    for path in ("runs/doomed", "runs/odd", "runs/broken", "compare", "images/x", "knowledge/x"):
        missing = get(f"{url}/{path}")
        assert (missing.status_code, "Cannot show this" in missing.text) == (404, True), path


def test_an_evaluation_shows_the_gain_from_learning(scripted, cli, viewer):
    scripted(pupil())
    report = cli("eval", write_tasks(), "--arms", "unlearned,full", "--json").json
    text = tree(f"{viewer()}/evaluations/{Path(report['traces']).name}").text_content()
    assert "full against unlearned: +0.0 points" in text


def test_a_validation_is_shown_as_an_evaluation(scripted, cli, viewer):
    scripted(pupil(lambda body: "<reference>" in prompt_of(body) or body["seed"] % 2), Teacher())
    held_out = write_tasks(numbered_facts(1), "held.jsonl")
    report = cli("learn", write_tasks(), "--validate", held_out, "--json").json["validation"]
    url = viewer()
    assert tree(f"{url}/evaluations").xpath("//a//small/text()") == ["1 question"]
    text = tree(f"{url}/evaluations/{Path(report['traces']).name}").text_content()
    assert "against current" in text and "{fixed} fixed".format(**report["difference"]) in text
    assert "150%" not in text


@pytest.mark.parametrize(
    ("had", "usable", "signal"),
    [
        ("provisional", None, "window"),
        ("provisional", True, "peaks"),
        ("provisional", False, "mean"),
        ("calibrated", True, "window"),
    ],
)
def test_the_picture_has_no_band_that_a_fit_has_replaced(store, viewer, had, usable, signal):
    band = {"lower": 0.1, "upper": 0.2, "signal": "window", "origin": had}
    store.put(trace("a", steps=[step(0, top_logprobs=20)], correct=True, bands={"process": band}))
    if usable is not None:
        fit = {"model": "agent", "top_logprobs": 20, "signal": "peaks", "lower": 0.3, "upper": 0.4}
        KnowledgeBase(Settings()).commit(
            "fit", put=[Calibration(kind="process", usable=usable, **fit)]
        )
    page = tree(f"{viewer()}/calibration")
    assert f"({signal}, in nats)" in page.text_content()
    assert len(page.xpath("//rect[@class='band']")) == (usable is not False)


def test_knowledge_shows_calibrations_and_an_entrys_history(embedder, viewer):
    knowledge, entry = KnowledgeBase(Settings()), Experience(action="Check dates.")
    fitted = {"model": "agent", "top_logprobs": 20, "signal": "mean", "usable": True}
    band = Calibration(kind="answer", lower=0.2, upper=0.4, **fitted)
    confidence = Calibration(kind="confidence", report={"auroc": 0.75}, **fitted)
    knowledge.commit("first", put=[entry, band, confidence])
    knowledge.commit("second", put=[entry.model_copy(update={"action": "Check years."})])
    url = f"{viewer()}/knowledge"
    assert {"band 0.200–0.400 on mean", "0.75"} <= set(tree(url).xpath("//td/text()"))
    assert tree(f"{url}?kind=experience").xpath("//a[@class='row']/@href") == [
        f"/knowledge/{entry.id}"
    ]
    history = tree(f"{url}/{entry.id}").text_content()
    assert all(text in history for text in ("Revision 2: changed", "Check dates.", "Check years."))


def test_an_unchanged_run_is_not_sent_again(store, viewer):
    store.put(trace("run"))
    url = f"{viewer()}/runs/run"
    headers = {"If-None-Match": tree(url).xpath("//@data-tag")[0]}
    assert get(url, headers=headers).status_code == 304
    store.note("run", {"answer": "Changed."})
    assert "Changed." in get(url, headers=headers).text


def test_tokens_that_split_a_character_are_shown_whole(store):
    tokens = [("在", 0.1), (" \ufffd", 2.0), ("\ufffd", 0.2), ("算", 0.3), ("\ufffd", 1.0)]
    store.put(trace("run", steps=[step(0, tokens, text="在 计算机")]))
    spans = lxml.html.fromstring(show("run").html).xpath("//p[@class='reply']/span")
    assert [(span.text, span.get("title")) for span in spans] == [
        ("在", "0.10"), (" 计", "2.00"), ("算", "0.30"), ("机", "1.00"),
    ]  # fmt: skip


def test_a_trace_of_format_1_opens():
    fixture = REPOSITORY / "tests" / "fixtures" / "version-1" / "trace.jsonl"
    assert "Step 1" in show(fixture).html


def test_an_index_of_another_shape_is_built_again(store):
    store.save(trace("run", steps=[step(0, guidance=guidance())]))
    with closing(sqlite3.connect(store.folder / "index.sqlite")) as index:
        index.executescript("CREATE TABLE runs (run_id, stamp, question); PRAGMA user_version = 1")
    assert [run.guided for run in store.summaries()] == [[0]]


def test_the_recorded_rollouts_open_and_their_folder_is_untouched(shared_data, viewer):
    folder = Path(shutil.copytree(shared_data / "recorded-rollouts", "rollouts"))
    before = sorted(folder.iterdir())
    url = viewer(folder)
    wrong = tree(f"{url}/?only=wrong").xpath("//a[@class='row']/@href")
    assert len(wrong) == 26
    run = tree(url + wrong[0])
    assert len(run.xpath("//p[@class='reply']/span")) > 100
    twin, _ = run.xpath("//a[@class='row']/@href")
    assert "They first differ at step 1" in tree(url + twin).text_content()
    assert get(url + wrong[0].replace("/runs/", "/save/")).text.count("<h1") == 1
    assert "AUROC 0.62" in tree(f"{url}/calibration").text_content()
    assert sorted(folder.iterdir()) == before
