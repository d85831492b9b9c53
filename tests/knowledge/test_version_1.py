"""Files as version 1 of each format wrote them. Every later expseek must open them whole."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from expseek.traces import TraceStore
from tests.knowledge.support import BAND
from tests.support.runs import QUESTION, REPOSITORY

FIXTURES = REPOSITORY / "tests" / "fixtures" / "version-1"
TRIPLET = "Dates\nBehaviour: Read.\nMistake: Misread.\nGuidance: Check the year."


@pytest.fixture
def journal(home):
    (home / "knowledge").mkdir(parents=True)
    with closing(sqlite3.connect(home / "knowledge" / "journal.sqlite3")) as connection:
        connection.executescript((FIXTURES / "journal.sql").read_text("utf-8"))


def assert_whole(snapshot):
    *entries, band = snapshot.all_stored()
    assert [(entry.id, entry.origin, entry.pinned, entry.text) for entry in entries] == [
        ("triplet", "learned", False, TRIPLET),
        ("experience", "user", False, "When dates conflict\nPrefer the later source."),
        ("skill", "imported", True, "核对日期\nUse when: dates conflict\n\n# Steps"),
    ]
    assert [(source.run_id, source.step) for source in entries[0].sources] == [("run-1", 0)]
    assert (entries[2].version, band) == ("1.10", BAND)
    assert snapshot.search(TRIPLET)[0].entry.id == "triplet"


def test_the_journal(journal, hosted, kb):
    assert_whole(hosted.snapshot())
    messages = [line["message"] for line in kb("log")]
    assert messages == ["Remove dropped", "Pin skill", "Edit experience", "Learn"]
    assert hosted.snapshot(1).get("dropped").text == "Give up."
    assert hosted.received(["run-1", "run-2", "run-3"]) == {"run-1", "run-2"}
    (proposal,) = kb("proposals")
    assert hosted.snapshot(kb("accept", proposal["id"])["revision"]).get("proposed")


def test_the_pack(hosted, kb):
    kb("import", FIXTURES / "pack")
    assert_whole(hosted.snapshot())


def test_the_trace(home):
    run_id = json.loads((FIXTURES / "trace.jsonl").read_bytes().splitlines()[0])["run_id"]
    store = TraceStore(home / "traces")
    store.folder.mkdir(parents=True)
    shutil.copy(FIXTURES / "trace.jsonl", store.path(run_id))
    trace = store.get(run_id)
    search, answer = trace["steps"]
    assert (trace["run"]["question"], trace["run"]["revision"]) == (QUESTION, 4)
    assert (search["tool_calls"][0]["name"], search["gate"]["fired"]) == ("search", True)
    assert "1874" in search["observation"]
    assert search["guidance"]["text"] == "Check the date in the source."
    assert "".join(answer["tokens"]) == answer["text"]
    assert (trace["answer"], trace["grade"]["gold"]) == ("1874", ["1874"])
    assert store.outcomes(["triplet", "experience"]) == {
        "triplet": (1, 1, 0, 0),
        "experience": (1, 1, 0, 0),
    }


def test_the_journal_takes_a_skill_with_files(journal, hosted, kb, tmp_path):
    (tmp_path / "new").mkdir()
    (tmp_path / "new" / "SKILL.md").write_text("---\nname: new\ndescription: D\n---\nB")
    (tmp_path / "new" / "notes.md").write_text("Notes")
    assert kb("import", tmp_path / "new")["revision"] == 5
    snapshot = hosted.snapshot()
    assert [snapshot.read_file(f) for f in snapshot.entries("skill")[-1].files] == [b"Notes"]
    assert_whole(hosted.snapshot(4))
