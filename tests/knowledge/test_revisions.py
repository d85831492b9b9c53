from concurrent.futures import ThreadPoolExecutor

import pytest

from expseek.errors import InputError
from expseek.knowledge import Calibration, Experience, KnowledgeBase, Skill, Source
from expseek.settings import Settings
from tests.knowledge.support import lessons, own, run, triplet


def band(**changes):
    values = {"model": "m", "top_logprobs": 20, "kind": "answer", "signal": "mean", "usable": True}
    return Calibration(**values | {"lower": 0.2, "upper": 0.4} | changes)


def test_an_id_comes_from_the_content_and_survives_edits():
    first = Experience(condition="a", action="b c")
    assert first.id == Experience(condition=" a", action="b c", origin="learned").id
    assert first.id != Experience(condition="a b", action="c").id
    assert triplet("Caf\u00e9").id == triplet("Cafe\u0301").id
    assert triplet(kind="process").id != triplet(kind="answer").id
    assert first.model_copy(update={"action": "d"}).id == first.id
    assert Experience(id="E7", action="b\x00\ud800").model_dump(include={"id", "action"}) == {
        "id": "E7",
        "action": "b",
    }


def test_reading_an_empty_store_creates_nothing(knowledge, home):
    snapshot = knowledge.snapshot()
    assert snapshot.revision == 0
    assert snapshot.entries("skill") == snapshot.search("anything", "skill") == []
    assert snapshot.get("missing") is None
    assert snapshot.calibration("m", 20, "answer", "default") is None
    assert not home.exists()


def test_every_kind_comes_back_whole(hosted):
    entries = [
        triplet(),
        triplet(kind="answer"),
        Experience(action="裁剪", origin="learned", sources=[Source(run_id="r", step=2)]),
        Skill(name="crop", description="Crop first.", body="# Steps\n\n1. Crop.", version=2),
    ]
    assert hosted.commit("Add", iter(entries)) == 1
    snapshot = hosted.snapshot().as_published()
    assert own(snapshot) == entries
    for entry in entries:
        assert snapshot.get(entry.id) == entry
        assert snapshot.count(entry.kind) == 1
        assert [match.entry for match in snapshot.search("x", entry.kind)] == [entry]


def test_a_commit_that_changes_nothing_makes_no_revision(hosted):
    assert hosted.commit("Nothing") == 0
    assert hosted.commit("Add", [triplet(), triplet(), band()]) == 1
    assert hosted.commit("Again", [triplet(), band()], remove=["missing", triplet().id]) == 1
    assert own(hosted.snapshot()) == [triplet()]


def test_a_refused_commit_changes_nothing(hosted):
    hosted.commit("Add", [triplet()])
    refused = {
        "guidance": triplet().model_copy(update={"guidance": " "}),
        "starter": hosted.snapshot().entries("answer")[0],
        "taken": Experience(id=triplet().id, action="Other."),
    }
    for reason, entry in refused.items():
        with pytest.raises(InputError, match=reason):
            hosted.commit("Bad", [*lessons(2), entry])
    assert hosted.snapshot().revision == 1
    assert hosted.commit("Good", lessons(1)) == 2
    assert hosted.snapshot().entries("experience") == lessons(1)


def test_bad_requests_are_explained(hosted):
    with pytest.raises(InputError, match="no revision 3: its latest is 0"):
        hosted.snapshot(3)
    with pytest.raises(InputError, match="no kind 'skills'"):
        hosted.snapshot().entries("skills")
    with pytest.raises(InputError, match="empty"):
        hosted.snapshot().search(" ")


def test_topics_and_their_triplets(hosted):
    dates = [triplet("Dates", guidance=f"Way {number}.") for number in range(3)]
    hosted.commit("Add", [triplet("Units"), *dates, triplet("Names", "answer")])
    hosted.commit("Drop", remove=[triplet("Units").id, dates[0].id])
    starters = hosted.snapshot(0).topics("process")
    assert hosted.snapshot(1).topics("process") == ["Units", "Dates", *starters]
    assert hosted.snapshot(1).triplets("process", "Dates", 2) == dates[:2]
    assert hosted.snapshot().topics("process") == ["Dates", *starters]
    assert hosted.snapshot().triplets("process", "Dates", 5) == dates[1:]
    assert hosted.snapshot().triplets("answer", "Dates", 5) == []


def test_a_calibration_replaces_only_its_like(knowledge):
    others = [band(model="n"), band(top_logprobs=5), band(kind="process"), band(method="paper")]
    newer = band(upper=0.9, report={"auroc": 0.7, "test": {"recall": None}})
    knowledge.commit("Fit", [band(), *others])
    knowledge.commit("Fit again", [newer])
    assert knowledge.snapshot(1).calibration("m", 20, "answer", "default") == band()
    snapshot = knowledge.snapshot()
    for kept in (newer, *others):
        assert snapshot.calibration(kept.model, kept.top_logprobs, kept.kind, kept.method) == kept
    assert snapshot.get(newer.id) is None
    assert snapshot.entries() == knowledge.snapshot(0).entries()


def test_an_entry_adds_to_the_starters_of_its_bank(hosted, assert_exact):
    empty = hosted.snapshot()
    starter = empty.entries("process")[0]
    assert (len(empty.topics("process")), len(empty.topics("answer"))) == (9, 8)
    assert all(e.origin == "starter" and len(e.text) <= 300 for e in empty.entries())
    assert len({entry.id for entry in empty.entries()}) == empty.count() == 19

    more = hosted.snapshot(hosted.commit("Add", [mine := triplet(starter.topic)]))
    assert (more.entries(), more.count()) == ([mine, *empty.entries()], 20)
    assert more.topics("process") == empty.topics("process")
    assert more.triplets("process", starter.topic, 3) == [mine, starter]

    published = more.as_published()
    assert published.entries() == [mine, *empty.entries("answer")]
    fewer = hosted.snapshot(hosted.commit("Drop", remove=[starter.id]))
    assert (fewer.get(starter.id), fewer.count(), more.get(starter.id)) == (None, 19, starter)
    for snapshot in (empty, more, published, fewer, more, empty.as_published()):
        assert_exact(hosted, snapshot, starter.text, limit=20)


def test_threads_search_their_own_revisions(hosted, assert_exact):
    def write_and_search(number):
        knowledge = KnowledgeBase(Settings())
        edited = lessons(20)[number].model_copy(update={"action": f"edited {number}"})
        put, remove = [edited, *lessons(3, f"new {number}")], [lessons(20)[19 - number].id]
        revision = knowledge.commit("Change", put, remove)
        for each in range(revision, -1, -1):
            assert_exact(knowledge, knowledge.snapshot(each), f"lesson {number}")
        return revision

    hosted.commit("Add", lessons(20))
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(write_and_search, range(6))) == list(range(2, 8))
    assert hosted.snapshot(1).entries("experience") == lessons(20)
    assert hosted.snapshot().count("experience") == 20 + 6 * 2


def test_work_without_vectors_loads_no_heavy_library(hosted):
    hosted.commit("Add", [triplet(), *lessons(2)])
    code = """
        band = Calibration(model="m", top_logprobs=5, kind="answer", signal="mean", usable=False)
        snapshot = knowledge.snapshot(knowledge.commit("Fit", [band]))
        assert snapshot.calibration("m", 5, "answer", "default") == band
        print(len(snapshot.entries()), {"chromadb", "fastembed", "openai"} & set(sys.modules))
    """
    assert run(code) == "22 set()"
