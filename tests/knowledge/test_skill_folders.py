"""A skill's other files and front matter."""

import json
import os
from pathlib import Path

import pytest
import skills_ref
import yaml

from expseek.knowledge import KnowledgeBase
from expseek.settings import Settings
from tests.support.served import chroma_run

pytestmark = pytest.mark.usefixtures("endpoint")
FRONT = """name: forms
description: Fills forms.
license: "Apache-2.0 --- see LICENSE"
compatibility: |
  Needs qpdf.
  And Python.
allowed-tools: Bash(qpdf:*) Read
metadata:
  author: 李
  version: '1.10'
"""
FILES = {
    "LICENSE": b"Terms\r\n",
    "assets/.keep": b"",
    "assets/fonts/字.ttf": bytes(range(256)) * 9000,
    "references/rules.md": b"# Rules\n",
    "scripts/fill.sh": b"#!/bin/sh\n",
}


def write_skill(folder="forms", front=FRONT):
    for name, data in {**FILES, "SKILL.md": f"---\n{front}---\nRead LICENSE.".encode()}.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(data)
    Path(folder, "scripts/fill.sh").chmod(0o755)
    return Path(folder)


def front_matter(folder):
    return yaml.safe_load(Path(folder, "SKILL.md").read_text("utf-8").split("---\n")[1])


def assert_whole(pack):
    folder = Path(pack, "skills", "forms")
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name != "SKILL.md"]
    assert {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths} == FILES
    assert [path.name for path in paths if os.access(path, os.X_OK)] == ["fill.sh"]
    assert front_matter(folder) == yaml.safe_load(FRONT)
    assert skills_ref.validate(folder) == []


@pytest.mark.parametrize("source", ["forms", "forms/SKILL.md", "."])
def test_a_skill_is_exported_whole_and_imports_again_as_the_same(kb, cli, source):
    write_skill()
    assert kb("import", source)["added"] == 1
    kb("export", "pack")
    assert_whole("pack")
    assert kb("import", "pack/skills/forms")["unchanged"] == 1
    kb("import", "pack", "--home", "other")
    kb("export", "again", "--home", "other")
    assert_whole("again")
    (skill,) = kb("list", "--kind", "skill")
    assert "file scripts/fill.sh: 10 bytes" in cli("kb", "show", skill["id"]).out


def test_front_matter_keeps_its_types(kb):
    front = FRONT + "hidden: true\nword: 'true'\nnone:\nhooks: {after: [a, 1.10]}\n"
    kb("import", write_skill(front=front))
    kb("export", "pack")
    assert front_matter("pack/skills/forms") == yaml.safe_load(front)


def test_the_files_outlast_edits_updates_and_reverts(kb):
    kb("import", folder := write_skill())
    (folder / "references/rules.md").unlink()
    (folder / "LICENSE").write_text("Other terms")
    assert kb("import", folder)["updated"] == 1
    kb("export", "pack")
    assert Path("pack/skills/forms/LICENSE").read_text() == "Other terms"
    (skill,) = kb("list", "--kind", "skill")
    kb("remove", skill["id"])
    kb("export", "pack")
    assert list(Path("pack/skills").iterdir()) == []
    kb("revert", 1)
    kb("edit", skill["id"], "--body", "Mine.")
    kb("pin", skill["id"])
    kb("export", "pack")
    assert_whole("pack")


def test_a_skill_imported_without_its_files_gains_them(kb):
    Path("bare.md").write_text("---\nname: forms\ndescription: Fills forms.\n---\nRead LICENSE.")
    kb("import", "bare.md")
    assert kb("import", write_skill())["updated"] == 1
    kb("export", "pack")
    assert_whole("pack")


def test_a_reader_of_a_chroma_server_has_the_files(kb, tmp_path):
    with chroma_run(tmp_path / "chroma") as url:
        kb("import", write_skill(), "--chroma-url", url)
        kb("export", "pack", "--chroma-url", url, "--home", "reader")
    assert_whole("pack")


def test_what_is_no_part_of_a_skill_is_left_out_and_named(kb, caplog):
    folder = write_skill("Downloads")
    for name in ("private.txt", "Downloads/taxes.txt", "Downloads/scripts/.env"):
        Path(name).write_text("secret")
    (folder / "references/out.md").symlink_to(Path("private.txt").absolute())
    (folder / "references/loop").symlink_to("..")
    kb("import", folder / "SKILL.md")
    kb("export", "pack")
    assert_whole("pack")
    assert all(name in caplog.text for name in ("taxes.txt", ".env", "out.md", "loop"))


def test_a_file_edited_in_a_pack_is_not_overwritten_and_a_lost_one_is_noticed(kb, cli):
    kb("import", write_skill())
    kb("export", "pack")
    (rules := Path("pack/skills/forms/references/rules.md")).write_text("Mine")
    assert ("--force" in cli("kb", "export", "pack").err, rules.read_text()) == (True, "Mine")
    rules.unlink()
    assert "rules.md is missing" in cli("kb", "import", "pack").err


@pytest.mark.parametrize(("count", "size"), [(2001, 0), (1, 50_000_001)])
def test_a_skill_over_a_limit_is_refused(cli, home, count, size):
    folder = write_skill()
    for number in range(count):
        with (folder / str(number)).open("wb") as file:
            file.truncate(size)
    refused = cli("kb", "import", folder)
    assert (refused.code, "2,000 files and 50 MB" in refused.err, home.exists()) == (2, True, False)


@pytest.mark.parametrize(("path", "said"), [("a.md", "not stored here"), ("../a", "cannot name")])
def test_a_listed_skill_cannot_claim_files(cli, path, said):
    files = [{"path": path, "sha256": "0", "size": 1}]
    skill = {"kind": "skill", "name": "n", "description": "d", "body": "b", "files": files}
    Path("list.json").write_text(json.dumps([skill]))
    assert said in cli("kb", "import", "list.json").err
    assert KnowledgeBase(Settings()).snapshot().revision == 0
