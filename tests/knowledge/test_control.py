"""The kb commands that change the store and look into its history."""

import re
import sys
from pathlib import Path

import click
import pytest

from expseek.knowledge import Change, Experience, Source
from tests.knowledge.support import BAND, learned, skill

pytestmark = pytest.mark.usefixtures("endpoint")
TRIPLET = ("--topic", "Dates", "--behaviour", "Read.", "--mistake", "Misread.")


@pytest.fixture
def editor(tmp_path, monkeypatch):
    """An $EDITOR that replaces one text with another."""

    def use(old, new, status=0):
        script = tmp_path / "editor.py"
        script.write_text(
            "import pathlib, sys\nfile = pathlib.Path(sys.argv[1])\n"
            f"file.write_text(file.read_text('utf-8').replace({old!a}, {new!a}), 'utf-8')\n"
            f"sys.exit({status})"
        )
        monkeypatch.setenv("VISUAL", f"{sys.executable} {script}")

    return use


def texts(kb, kind="experience"):
    return [entry["text"] for entry in kb("list", "--kind", kind)]


def test_each_kind_can_be_added(kb):
    kb("add", "Check the year.")
    kb("add", "--condition", "When two differ", "--action", "Take the later.")
    made = kb("add", "# Steps", "--name", "Dates", "--description", "For dates", "--version", "2")
    starters = texts(kb, "answer")
    kb("add", "--kind", "answer", *TRIPLET, "--guidance", "Look again.")
    assert texts(kb) == ["Check the year.", "When two differ\nTake the later."]
    assert texts(kb, "answer") == [
        "Dates\nBehaviour: Read.\nMistake: Misread.\nGuidance: Look again.",
        *starters,
    ]
    assert (made["body"], made["version"], made["origin"]) == ("# Steps", "2", "user")


def test_adding_the_old_wording_keeps_the_edited_entry(kb, cli):
    id = kb("add", "First.")["id"]
    assert cli("kb", "add", "First.").out == f"{id} is there already; revision 1.\n"
    kb("edit", id, "--action", "Second.")
    kb("add", "First.")
    assert texts(kb) == ["Second.", "First."]


def test_what_is_edited_or_pinned_outlasts_learning(kb, hosted):
    entries = [learned(name, id=name) for name in ("edited", "pinned", "unpinned")]
    hosted.commit("Learn", entries)
    kb("edit", "ed", "--condition", "Always")
    kb("pin", "pi", "un")
    kb("unpin", "un")
    hosted.learn(Change(message="Prune", remove=[entry.id for entry in entries]))
    assert texts(kb) == ["Always\nedited", "pinned"]
    assert kb("remove", "pinned", "ed") == {"ids": ["pinned", "edited"], "revision": 6}
    assert texts(kb) == []


def test_an_entry_is_edited_in_the_editor(kb, hosted, editor):
    hosted.commit("Learn", [learned("Guess.", id="one")])
    editor("absent", "")
    assert (kb("edit", "one")["origin"], hosted.snapshot().revision) == ("learned", 1)
    editor("Guess.", "Note: 日期 #1")
    assert kb("edit", "one")["origin"] == "user"
    assert texts(kb) == ["Note: 日期 #1"]


@pytest.mark.parametrize(
    ("body", "opened"),
    [
        ("# T 😀\n\none  \n \n\tcode", "|\n  # T 😀\n\n  one  \n   \n  \tcode\n"),
        ("a\x1bb", '"a\\eb"\n'),
    ],
)
def test_a_body_opens_as_it_reads_and_comes_back_whole(kb, hosted, editor, body, opened):
    hosted.commit("Add", [skill("dates", body=body, id="one")])
    editor(f"{opened}version: |\n  1", f"{opened}version: 2")
    edited = kb("edit", "one")
    assert (edited["body"], edited["version"]) == (body, "2")


def test_deleting_the_condition_clears_it(kb, editor):
    id = kb("add", "Check.", "--condition", "Always")["id"]
    editor("condition: |\n  Always\n", "")
    assert kb("edit", id)["text"] == "Check."


@pytest.mark.parametrize(
    "meanwhile", [[learned("Guess.", id="one", condition="If", pinned=True)], []]
)
def test_an_edit_keeps_what_happened_while_the_editor_was_open(cli, hosted, monkeypatch, meanwhile):
    def edit(filename):
        hosted.commit("Meanwhile", meanwhile, remove=["one"])
        Path(filename).write_text("action: Check.")

    hosted.commit("Learn", [learned("Guess.", id="one")])
    monkeypatch.setattr(click, "edit", edit)
    assert ("was removed" in cli("kb", "edit", "one").err) == (not meanwhile)
    edited = [e.model_copy(update={"action": "Check.", "origin": "user"}) for e in meanwhile]
    assert hosted.snapshot().all_stored() == edited


@pytest.mark.parametrize(("status", "cause"), [(0, "no atcion"), (1, "check $VISUAL")])
def test_a_broken_edit_is_kept_and_changes_nothing(kb, cli, editor, status, cause):
    id = kb("add", "Guess.")["id"]
    editor("action:", "atcion:", status)
    refused = cli("kb", "edit", id)
    kept = Path(re.search(r"kept in (\S+):", refused.err)[1])
    assert (refused.code, cause in refused.err) == (2, True)
    assert "atcion:" in kept.read_text()
    kept.unlink()
    assert texts(kb) == ["Guess."]


def test_log_diff_and_revert(kb, cli, hosted):
    hosted.commit("First", [learned("a", id="a"), learned("b", id="b"), BAND])
    put = [learned("a2", id="a"), learned("c", id="c")]
    hosted.learn(Change(message="Second", put=put, remove=["b", BAND.id], receipts=["run"]))
    log = [(r["revision"], r["message"], r["added"], r["changed"], r["removed"]) for r in kb("log")]
    assert log == [(2, "Second", 1, 1, 2), (1, "First", 3, 0, 0)]
    actions = {change["id"]: change["action"] for change in kb("diff")["changes"]}
    assert actions == {"a": "changed", "b": "removed", "c": "added", BAND.id: "removed"}
    assert "- a2\n+ a\n" in cli("kb", "diff", 2, 1).out

    assert "Revision 3 holds what revision 1 held" in cli("kb", "revert", 1).out
    assert kb("diff", 1) == {"from": 1, "to": 3, "changes": []}
    assert (sorted(texts(kb)), hosted.snapshot().calibrations()) == (["a", "b"], [BAND])
    assert kb("search", "b", "--kind", "experience")[0]["id"] == "b"
    assert hosted.received(["run"]) == {"run"}
    assert kb("revert", 1)["revision"] == 3
    assert kb("revert", 0)["revision"] == 4
    assert {entry["origin"] for entry in kb("list")} == {"starter"}


def test_show_gives_sources_and_edits_even_after_removal(kb, cli, hosted):
    hosted.commit("Learn", [learned("Guess.", id="one", sources=[Source(run_id="r1", step=2)])])
    kb("edit", "one", "--action", "Check.")
    kb("remove", "one")
    shown = kb("show", "o")
    assert (shown["text"], shown["removed"]) == ("Check.", True)
    assert shown["sources"] == [{"run_id": "r1", "step": 2, "question": None}]
    assert [(edit["revision"], edit["action"], edit["text"]) for edit in shown["edits"]] == [
        (1, "added", "Guess."),
        (2, "changed", "Check."),
        (3, "removed", "Check."),
    ]
    text = cli("kb", "show", "one").out
    assert "From run r1, step 3" in text
    assert "  - Guess.\n" in text


def test_proposals_are_shown_accepted_and_rejected(kb, cli, hosted):
    mine = Experience(action="mine", id="mine")
    hosted.commit("Add", [mine])
    good = Change(message="Learn", put=[learned("good")], remove=[mine.id])
    accepted = hosted.propose(good, "it scored worse")
    rejected = hosted.propose(Change(message="Learn", put=[learned("bad")]), "it has an address")
    assert [proposal["id"] for proposal in kb("proposals")] == [accepted, rejected]
    assert re.search(r"it has an address\n\nadded .*\n\+ bad", cli("kb", "show", rejected[:8]).out)
    kb("reject", rejected[:8])
    assert kb("accept", accepted[:8]) == {"id": accepted, "revision": 2, "left_out": ["mine"]}
    assert (kb("proposals"), texts(kb)) == ([], ["mine", "good"])


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["add"], "'action' must be there"),
        (["add", " "], "'action' must be there"),
        (["add", "a", "--action", "b"], "not both"),
        (["add", "a", *TRIPLET], "--kind process"),
        (["add", "--guidance", "g"], "--kind process"),
        (["add", "--body", "b"], "'name' must be there"),
        (["add", "a", "--name", "n"], "'description' must be there"),
        (["edit", "ab1", "--topic", "t"], "no topic"),
        (["show", "ab"], "2 ids start with 'ab'"),
        (["show", ""], "there is no entry"),
        (["remove", "ab1", "zz"], "there is no entry 'zz'"),
        (["pin", BAND.id], "is a band"),
        (["accept", "ab1"], "there is no proposal"),
        (["revert", 2], "latest is 1"),
        (["diff", 10**30], "latest is 1"),
    ],
)
def test_a_bad_command_says_why_and_changes_nothing(cli, hosted, arguments, named):
    hosted.commit("Add", [learned("one", id="ab1"), learned("two", id="ab2"), BAND])
    outcome = cli("kb", *arguments)
    assert (outcome.code, outcome.out, hosted.snapshot().revision) == (2, "", 1)
    assert named in outcome.err


def test_a_starter_can_be_edited_removed_and_brought_back(kb):
    first, second, *rest = starters = kb("list", "--kind", "process")
    assert kb("show", first["id"])["edits"] == []
    edited = kb("edit", first["id"], "--guidance", "Mine.")
    kb("remove", second["id"])
    assert texts(kb, "process") == [entry["text"] for entry in (edited, *rest)]
    assert [(r["added"], r["changed"], r["removed"]) for r in kb("log")] == [(0, 0, 1), (0, 1, 0)]
    assert [edit["action"] for edit in kb("show", second["id"])["edits"]] == ["removed"]
    assert [change["action"] for change in kb("diff", 0)["changes"]] == ["removed", "changed"]

    kb("export", "pack")
    kb("import", "pack", "--home", "other")
    assert kb("show", first["id"], "--home", "other")["guidance"] == "Mine."

    kb("remove", first["id"])
    assert kb("list", "--kind", "process") == rest
    kb("revert", 0)
    assert sorted(texts(kb, "process")) == sorted(entry["text"] for entry in starters)
    assert kb("search", second["text"])[0]["id"] == second["id"]
