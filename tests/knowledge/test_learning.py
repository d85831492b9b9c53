"""What learning may change: receipts, protected entries, proposals and drafts."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from expseek.errors import InputError
from expseek.knowledge import Change, Experience, describe
from tests.knowledge.support import BAND, embedded, learned


def reworded(entry, action):
    return entry.model_copy(update={"action": action, "origin": "learned", "pinned": False})


def actions(knowledge):
    return sorted(entry.action for entry in knowledge.snapshot().entries("experience"))


def test_learning_leaves_what_the_user_wrote_or_pinned(hosted):
    written, pinned = Experience(action="written"), learned("pinned", pinned=True)
    old, stale = learned("old"), learned("stale")
    assert pinned.id == learned("pinned").id
    hosted.commit("Add", [written, pinned, old, stale])
    put = [reworded(entry, f"not {entry.action}") for entry in (written, pinned, old)]
    assert hosted.learn(Change(message="Reword", put=put)) == 2
    assert hosted.learn(Change(message="Prune", remove=[written.id, pinned.id, stale.id])) == 3
    assert actions(hosted) == ["not old", "pinned", "written"]


def test_a_receipt_is_kept_without_a_revision_and_stops_a_second_change(hosted):
    assert hosted.learn(Change(message="Nothing", receipts=["a"])) == 0
    assert hosted.learn(Change(message="Again", put=[learned("x")], receipts=["a", "b"])) == 0
    assert hosted.received(["a", "b"]) == {"a"}


def test_of_eight_learners_at_once_one_learns(hosted):
    changes = [Change(message="Learn", put=[learned(str(n))], receipts=["run"]) for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(hosted.learn, changes)) == {1}
    assert len(actions(hosted)) == 1


def test_accepting_spares_entries_that_changed_since(hosted):
    same, moved, gone = learned("same"), learned("moved"), learned("gone")
    hosted.commit("Add", [same, moved, gone])
    put = [reworded(entry, f"{entry.action}, proposed") for entry in (same, moved, gone)]
    change = Change(message="Learn", put=[*put, BAND], receipts=["run"])
    id = hosted.propose(change, "review")
    assert hosted.propose(change, "again") == id
    assert [(p.id, p.reason, p.change) for p in hosted.proposals()] == [(id, "review", change)]
    assert (hosted.snapshot().revision, hosted.received(["run"])) == (1, set())

    hosted.commit("Meanwhile", [reworded(moved, "moved on")], [gone.id])
    assert hosted.accept(id) == (3, [moved.id, gone.id])
    assert actions(hosted) == ["moved on", "same, proposed"]
    assert hosted.snapshot().calibrations() == [BAND]
    with pytest.raises(InputError, match="no proposal"):
        hosted.accept(id)


def test_a_rejected_proposal_leaves_its_runs_unlearned(hosted):
    hosted.reject(hosted.propose(Change(message="L", put=[learned("x")], receipts=["a"]), "why"))
    assert (hosted.proposals(), actions(hosted), hosted.received(["a"])) == ([], [], set())


def test_a_draft_gives_its_net_change_and_embeds_nothing_twice(hosted, endpoint):
    kept, dropped, passing = learned("kept"), learned("dropped"), learned("passing")
    hosted.learn(Change(message="Add", put=[kept, dropped], receipts=["old"]))
    with hosted.draft() as draft:
        draft.learn(Change(message="1", put=[passing, BAND], remove=[dropped.id], receipts=["a"]))
        draft.learn(Change(message="2", put=[learned("new")], remove=[passing.id], receipts=["b"]))
        assert draft.snapshot().search("kept", "experience")[0].entry == kept
        change = draft.net_change("Learn")
    assert not draft.home.exists()
    assert actions(hosted) == ["dropped", "kept"]
    assert change == Change(
        message="Learn", put=[BAND, learned("new")], remove=[dropped.id], receipts=["a", "b"]
    )
    hosted.learn(change)
    assert actions(hosted) == ["kept", "new"]
    assert len(embedded(endpoint)) == len(set(embedded(endpoint)))


def test_a_draft_of_an_empty_store_leaves_no_files(hosted, home):
    with hosted.draft() as draft:
        assert draft.net_change("Nothing") == Change(message="Nothing")
    assert [path for path in home.rglob("*") if path.is_file()] == []


def test_describe_shows_the_lines_that_change(hosted):
    entry = learned("Guess.", condition="When unsure", id="one")
    hosted.commit("Add", [entry])
    change = Change(message="Reword", put=[reworded(entry, "Check.")], remove=["unknown"])
    assert describe(change, hosted.snapshot()) == (
        "changed experience one\n  When unsure\n- Guess.\n+ Check.\n  (origin: learned)"
    )
