"""Agent Skills folders and XSkill's files."""

import json
from pathlib import Path

import pytest
import skills_ref

from tests.knowledge.support import skill

pytestmark = pytest.mark.usefixtures("endpoint")
SKILL = (
    "---\nname: Dates\ndescription: >\n  For\n  dates\nversion: 1.10 # new\n---\n"
    "\n# One\n\n---\n\nTwo\n"
)


@pytest.mark.parametrize(
    ("entry", "folder"),
    [
        (skill("ReadPDFTables", description="Use when: dates conflict"), "read-pdf-tables"),
        (skill("核对日期", description="日期冲突时使用 #1"), "he-dui-ri-qi"),
        (skill("../Café --- 2", description="A --- 'b' ------ \"c\"\n---\n\\d"), "cafe-2"),
        (skill("???", description="Long. " * 400, version="1.10"), "skill"),
        (skill("word " * 30, description="a\x85b\u2028c\x1b"), "-".join(["word"] * 12)[:56]),
        (skill("123", description="yes", version="1.0"), "123"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_exported_skill_is_valid_and_imports_as_it_was(hosted, kb, entry, folder):
    hosted.commit("Add", [entry])
    kb("export", "pack")
    path = Path("pack", "skills", folder)
    assert skills_ref.validate(path) == []
    properties = skills_ref.read_properties(path)
    assert properties.description[:1000] == entry.description[:1000]
    assert properties.metadata["version"] == entry.version
    for number, source in enumerate([path / "SKILL.md", path, path.parent]):
        kb("import", source, "--home", number)
        (found,) = kb("list", "--kind", "skill", "--home", number)
        assert (found["id"], found["text"]) == (entry.id, entry.text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_skill_imports_however_it_was_saved(kb, encoding):
    Path("skill.md").write_text(f"\n{SKILL}", encoding, newline="\r\n")
    kb("import", ".")
    (found,) = kb("list", "--kind", "skill")
    assert (found["text"], found["version"]) == ("Dates\nFor dates\n\n# One\n\n---\n\nTwo", "1.10")


def test_a_revised_skill_replaces_its_earlier_import_and_a_namesake_does_not(kb):
    def imported(description, body):
        Path("SKILL.md").write_text(f"---\nname: dates\ndescription: {description}\n---\n{body}")
        (fate,) = [name for name, n in kb("import", ".").items() if n and name != "revision"]
        return fate, [(s["description"], s["body"]) for s in kb("list", "--kind", "skill")]

    assert imported("A", "one") == ("added", [("A", "one")])
    assert imported("A", "two") == ("updated", [("A", "two")])
    assert imported("B", "two") == ("updated", [("B", "two")])
    assert imported("A", "two") == ("kept", [("B", "two")])
    assert imported("C", "other") == ("added", [("B", "two"), ("C", "other")])
    kb("pin", kb("list", "--kind", "skill")[1]["id"])
    assert imported("C", "new") == ("beside", [("B", "two"), ("C", "other"), ("C", "new")])


def test_xskills_folder_imports_whole(kb, shared_data):
    folder = shared_data / "xskill-sample"
    assert kb("import", folder)["added"] == 4
    texts = json.loads((folder / "experiences.json").read_bytes())["experiences"].values()
    assert [entry["text"] for entry in kb("list", "--kind", "experience")] == list(texts)
    (found,) = kb("list", "--kind", "skill")
    assert (found["name"], found["version"]) == ("ReadSmallDetails", "1.0.0")
    assert (folder / "SKILL.md").read_text("utf-8").strip().endswith(found["body"])
    assert found["body"].startswith("# Read Small Details")
    for name in ("experiences.json", "SKILL.md"):
        assert kb("import", folder / name)["added"] == 0


def test_experiences_of_two_libraries_with_the_same_ids_are_all_kept(kb):
    for document in ({"experiences": {"E0": "a"}}, {"E0": "b"}, {"experiences": ["c"]}):
        Path("experiences.json").write_text(json.dumps(document))
        kb("import", "experiences.json")
    assert [entry["text"] for entry in kb("list", "--kind", "experience")] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("SKILL.md", SKILL.replace(">\n  For\n ", "Use when: many"), "line 3: not valid YAML"),
        ("SKILL.md", SKILL.replace(">\n  For\n ", "For #12"), "line 3: YAML would cut 'desc"),
        ("SKILL.md", "# Only Markdown", "line 1: expected a name and a description"),
        ("SKILL.md", SKILL.replace("description", "about"), "'description' must be there"),
        ("SKILL.md", SKILL.replace("version", "name"), "'name' appears twice"),
        ("SKILL.md", SKILL.replace("version", "metadata"), "'metadata' must hold"),
        ("SKILL.md", SKILL.partition("# One")[0], "'body' must be there"),
        ("experiences.json", '{"experiences": {"E0": "a", "E1": 3}}', "experience E1: expected"),
        ("experiences.json", '{"experiences": "a"}', "experiences: expected an object"),
    ],
    ids=lambda value: value[:16],
)
def test_one_malformed_file_stops_the_whole_import(cli, home, name, content, message):
    Path("library/sound").mkdir(parents=True)
    Path("library/sound/SKILL.md").write_text(SKILL)
    Path("library", name).write_text(content)
    refused = cli("kb", "import", "library")
    assert (refused.code, home.exists()) == (2, False)
    assert f"{Path('library', name)}: {message}" in refused.err
