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


@pytest.fixture
def pack(hosted, kb):
    hosted.commit("Add", RECORDS)
    kb("export", "pack")
    return Path("pack")


@pytest.fixture
def other(endpoint):
    return KnowledgeBase(Settings(home="other"))


def test_a_pack_is_restored_whole_and_exported_the_same(pack, kb, other):
    assert kb("import", pack, "--home", "other") == {"revision": 1, "added": 6, "unchanged": 0}
    assert other.snapshot().all_stored() == RECORDS
    assert kb("import", pack / "pack.json", "--home", "other")["unchanged"] == 6
    kb("export", "again", "--home", "other")
    assert files("again") == files(pack)
    assert "改用中文关键词".encode() in files(pack)["banks.json"]


def test_an_import_keeps_both_entries_when_ids_or_names_collide(pack, kb, other):
    mine = [skill("Read Dates", body="Mine", id="one"), learned("Mine.", id="same-words")]
    other.commit("Add", mine)
    assert kb("import", pack, "--home", "other") == {"revision": 2, "added": 6, "unchanged": 0}
    found = other.snapshot().all_stored()
    assert sorted(r.text for r in found) == sorted(r.text for r in [*RECORDS, *mine])
    assert all(entry in found for entry in mine)
    assert kb("import", pack, "--home", "other") == {"revision": 2, "added": 0, "unchanged": 6}


def test_two_entries_of_a_pack_with_one_id_are_both_kept(pack, kb, other):
    twins = [{"kind": "experience", "id": "x", "action": action} for action in ("a", "b")]
    (pack / "experiences.json").write_text(json.dumps(twins))
    for _ in range(2):
        assert kb("import", pack, "--home", "other")["revision"] == 1
    assert [entry.text for entry in other.snapshot().entries("experience")] == ["a", "b"]


def test_an_old_pack_does_not_undo_later_edits(pack, kb, hosted):
    kb("edit", "one", "--action", "Check twice.")
    hosted.commit("Calibrate", [BAND.model_copy(update={"upper": 0.5})])
    assert kb("import", pack) == {"revision": 3, "added": 0, "unchanged": 6}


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
        ("pack.json", '"version": 1', '"version": 2', "has format 2, and this expseek reads up"),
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
    (pack / name).write_bytes((pack / name).read_bytes().replace(old.encode(), new.encode()))
    refused = cli("kb", "import", pack, "--home", "other")
    assert (refused.code, Path("other").exists()) == (2, False)
    assert f"{pack / name}: {message}" in refused.err
