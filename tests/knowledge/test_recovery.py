import shutil
import sqlite3
from contextlib import closing

import pytest

from expseek.errors import StoreError
from expseek.knowledge import KnowledgeBase
from expseek.settings import Settings
from tests.knowledge.support import embedded, lessons, run


def overwrite(pattern, change):
    def damage(folder):
        files = list(folder.rglob(pattern))
        assert files
        for file in files:
            file.write_bytes(change(file.read_bytes()))

    return damage


@pytest.fixture
def journal(hosted, home):
    hosted.commit("Add", lessons(10))
    return home / "knowledge" / "journal.sqlite3"


@pytest.mark.parametrize(
    "damage",
    [
        shutil.rmtree,
        overwrite("chroma.sqlite3", lambda data: data[:5000]),
        overwrite("*.bin", lambda data: bytes(len(data))),
        overwrite("seal.json", lambda data: b"{"),
    ],
    ids=["deleted", "database cut", "index zeroed", "seal cut"],
)
def test_a_damaged_replica_is_rebuilt(hosted, journal, endpoint, assert_exact, damage):
    hosted.snapshot().search("lesson 3")
    damage(journal.parent / "chroma")
    assert_exact(hosted, hosted.snapshot(), "lesson 3")
    hosted.commit("Add more", lessons(11))
    assert_exact(hosted, hosted.snapshot(), "lesson 3", limit=30)
    assert len(embedded(endpoint)) == hosted.snapshot().count()


def test_a_journal_begun_again_does_not_inherit_the_replica(hosted, journal, assert_exact):
    hosted.snapshot().search("lesson 3")
    journal.unlink()
    assert hosted.commit("Add", lessons(10, "other")) == 1
    assert_exact(hosted, hosted.snapshot(), "lesson 3", limit=30)


def test_a_newer_format_is_refused_and_left_alone(hosted, journal):
    with closing(sqlite3.connect(journal)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        connection.execute("PRAGMA user_version = 3")
    before = journal.read_bytes()
    for use in (hosted.snapshot, hosted.check, lambda: hosted.commit("Drop", remove=["a"])):
        with pytest.raises(StoreError, match=r"has format 3.*upgrade expseek"):
            use()
    assert journal.read_bytes() == before


@pytest.mark.parametrize(
    "change",
    [lambda data: b"not a database" * 99, lambda data: data.replace(b'"action"', b'"ac\0ion"')],
    ids=["file", "record"],
)
def test_a_damaged_journal_says_what_to_do(hosted, journal, change):
    journal.write_bytes(change(journal.read_bytes()))
    with pytest.raises(StoreError, match=r"journal\.sqlite3.*restore it from a backup"):
        hosted.snapshot().entries()


def test_a_home_that_cannot_be_made_says_what_to_do(endpoint, tmp_path):
    (tmp_path / "file").touch()
    knowledge = KnowledgeBase(Settings(home=tmp_path / "file" / "home"))
    for use in (knowledge.check, lambda: knowledge.snapshot().search("x")):
        with pytest.raises(StoreError, match="another --home"):
            use()


def test_a_write_that_does_not_fit_changes_nothing(hosted, journal):
    code = """
        import resource
        from expseek.errors import StoreError
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        large = [Experience(action="long " * 100_000)]
        for use in (lambda: knowledge.commit("Add", large), knowledge.check):
            try:
                use()
            except StoreError as error:
                print(error)
    """
    assert ["free space" in line for line in run(code).splitlines()] == [True, True]
    assert hosted.snapshot().entries("experience") == lessons(10)
    assert hosted.check().startswith("revision 1 ")
    assert hosted.check().endswith("10 experience, 0 skill); random, 8 dimensions")
