"""kb export, and kb import of what it wrote."""

import json
from pathlib import Path

import pytest

from expseek.knowledge import KnowledgeBase, Skill, Source
from expseek.settings import Settings
from tests.knowledge.support import BAND, learned, skill, triplet

RECORDS = [
    triplet(kind="answer", guidance="改用中文关键词。"),
    learned("Check.", id="one", pinned=True, sources=[Source(run_id="r", step=1)]),
    learned("Check.", id="same-words"),
    skill("Read Dates", origin="learned", pinned=True, sources=[Source(run_id="r")]),
    skill("read-dates", body="Other\r\nsteps\n\n---\n\nmore", version="1.10"),
    BAND,
]


def files(folder):
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def replace(file, old, new):
    file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))


@pytest.fixture
def imported(kb):
    """The figures of an import that are not zero."""
    return lambda *arguments: {k: n for k, n in kb("import", *arguments).items() if n}


@pytest.fixture
def pack(hosted, kb):
    hosted.commit("Add", RECORDS)
    kb("export", "pack")
    return Path("pack")


@pytest.fixture
def other(endpoint):
    return KnowledgeBase(Settings(home="other"))


def test_a_pack_is_restored_whole_and_exported_the_same(pack, kb, imported, other):
    assert imported(pack, "--home", "other") == {"revision": 1, "added": 6}
    assert other.snapshot().all_stored() == RECORDS
    assert kb("import", pack / "pack.json", "--home", "other")["unchanged"] == 6
    kb("export", "again", "--home", "other")
    assert files("again") == files(pack)
    assert "改用中文关键词".encode() in files(pack)["banks.json"]


def test_an_import_keeps_both_entries_when_ids_or_names_collide(pack, kb, imported, other):
    mine = [skill("Read Dates", body="Mine", id="one"), learned("Mine.", id="same-words")]
    other.commit("Add", [learned("Draft.", id="same-words")])
    other.commit("Edit", mine)
    assert imported(pack, "--home", "other") == {"revision": 3, "added": 4, "beside": 2}
    found = other.snapshot().all_stored()
    assert sorted(r.text for r in found) == sorted(r.text for r in [*RECORDS, *mine])
    assert all(entry in found for entry in mine)
    assert imported(pack, "--home", "other") == {"revision": 3, "unchanged": 6}
    kb("export", pack, "--home", "other")


def test_two_entries_of_a_pack_with_one_id_are_both_kept(pack, kb, other):
    twins = [{"kind": "experience", "id": "x", "action": action} for action in ("a", "b")]
    (pack / "experiences.json").write_text(json.dumps(twins))
    for _ in range(2):
        assert kb("import", pack, "--home", "other")["revision"] == 1
    assert [entry.text for entry in other.snapshot().entries("experience")] == ["a", "b"]


def test_an_old_pack_does_not_undo_later_edits(pack, kb, cli, hosted):
    for id in ("one", "same-words"):
        kb("edit", id, "--action", "Check twice.")
    hosted.commit("Calibrate", [BAND.model_copy(update={"upper": 0.5})])
    said = "0 added, 3 already there, 3 skipped (kept your later wording); revision 4\n"
    assert cli("kb", "import", pack).out == said


def test_a_pack_restores_what_a_revert_undid(pack, kb, hosted, imported):
    for upper in (0.5, 0.6):
        edited = RECORDS[2].model_copy(update={"action": f"Check {upper}."})
        hosted.commit("Edit", [edited, BAND.model_copy(update={"upper": upper})])
    kb("export", pack)
    for revision in (1, 2):
        kb("revert", revision)
        assert imported(pack)["updated"] == 2
        assert kb("diff", 3)["changes"] == []


def test_a_corrected_pack_updates_what_was_not_changed_here(pack, kb, hosted, imported):
    kb("pin", "same-words")
    replace(pack / "experiences.json", "Check.", "Check twice.")
    replace(pack / "skills/read-dates/SKILL.md", "\nname: read-dates", "\nname: renamed")
    assert imported(pack) == {"revision": 3, "unchanged": 3, "updated": 2, "beside": 1}
    assert imported(pack) == {"revision": 3, "unchanged": 6}
    found = hosted.snapshot()
    assert [found.get(id).text for id in ("one", "same-words")] == ["Check twice.", "Check."]
    assert found.get(RECORDS[3].id).name == "renamed"


def test_edits_in_one_home_follow_to_another_and_do_not_go_back(kb, other, imported):
    id = kb("add", "one")["id"]
    kb("export", "first")
    for text in ("two", "three", "four"):
        kb("edit", id, "--action", text)
        kb("export", "pack")
        kb("import", "pack", "--home", "other")
    assert imported("first", "--home", "other") == {"revision": 3, "kept": 1}
    assert [(entry.id, entry.text) for entry in other.snapshot().all_stored()] == [(id, "four")]


def test_an_edit_or_a_pin_moves_nothing_in_a_pack(pack, kb):
    before = files(pack)
    for verb in ("unpin", "pin"):
        kb(verb, "one", RECORDS[3].id)
    kb("export", pack)
    assert files(pack) == before


@pytest.mark.parametrize(
    ("where", "name", "old", "new"),
    [
        (["--home", "empty"], "banks.json", "", ""),
        ([], "skills/read-dates/SKILL.md", "# Steps", "# Mine"),
        ([], "experiences.json", '"Check."', "Broken"),
    ],
)
def test_only_force_overwrites_what_the_store_never_held(pack, cli, where, name, old, new):
    replace(pack / name, old, new)
    before = files(pack)
    refused = cli("kb", "export", pack, *where)
    assert (refused.code, "--force" in refused.err, files(pack)) == (2, True, before)
    assert cli("kb", "export", pack, "--force", *where).code == 0
    assert files(pack) != before


@pytest.mark.parametrize("name", ["pack.json", "skills/read-dates/SKILL.md"])
def test_a_pack_that_lacks_a_file_is_refused_and_can_be_exported_again(pack, cli, name):
    (pack / name).unlink()
    refused = cli("kb", "import", pack, "--home", "other")
    assert (refused.code, "pack.json" in refused.err, Path("other").exists()) == (2, True, False)
    assert cli("kb", "export", pack).code == 0


def test_a_skill_added_to_a_pack_is_imported_too(pack, kb, hosted):
    (pack / "skills" / "new").mkdir()
    (pack / "skills/new/SKILL.md").write_text("---\nname: new\ndescription: D\n---\nB")
    assert kb("import", pack)["added"] == 1
    expected = Skill(name="new", description="D", body="B", origin="imported")
    assert hosted.snapshot().entries("skill")[-1] == expected


def test_an_export_removes_its_stale_skills_and_nothing_else(pack, kb):
    theirs = ["notes.txt", "skills/read-dates/run.py", "skills/theirs/SKILL.md"]
    for name in theirs:
        (pack / name).parent.mkdir(exist_ok=True)
        (pack / name).write_text("theirs")
    kb("remove", RECORDS[3].id, RECORDS[4].id)
    kb("export", pack)
    lists = ["banks.json", "bands.json", "experiences.json", "pack.json"]
    assert sorted(files(pack)) == sorted([*theirs, *lists])
    assert not (pack / "skills" / "read-dates-2").exists()


@pytest.mark.parametrize("name", ["experiences.json", "pack.json", "skills/read-dates/SKILL.md"])
def test_an_export_does_not_overwrite_a_file_that_it_did_not_write(pack, cli, name):
    Path("theirs", name).parent.mkdir(parents=True)
    Path("theirs", name).write_text("{}")
    refused = cli("kb", "export", "theirs")
    assert (refused.code, files("theirs")) == (2, {name: b"{}"})
    assert "not from an export" in refused.err


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("pack.json", '"version": 2', '"version": 3', "has format 3, and this expseek reads up"),
        ("pack.json", '"read-dates"', '"../x"', "skills.0.folder"),
        ("experiences.json", '"action"', '"atcion"', "entry 1: 'action' must be there"),
        ("experiences.json", '"learned"', '"starter"', "entry 1: starter"),
        ("banks.json", '"answer"', '"final"', "entry 1: expected an object whose 'kind'"),
        ("bands.json", "0.4", "0.01", "entry 1: the band is reversed"),
        ("bands.json", "0.4", '"high"', "entry 1: upper"),
        ("skills/read-dates/SKILL.md", "name: read", "name: a: read", "line 2: not valid YAML"),
    ],
)
def test_a_malformed_pack_is_named_and_changes_nothing(pack, cli, name, old, new, message):
    replace(pack / name, old, new)
    refused = cli("kb", "import", pack, "--home", "other")
    assert (refused.code, Path("other").exists()) == (2, False)
    assert f"{pack / name}: {message}" in refused.err
