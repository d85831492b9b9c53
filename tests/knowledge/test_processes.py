"""Real processes on one home."""

import signal

from tests.knowledge.support import child, embedded, finish, lessons, run


def replicas(home):
    return list((home / "knowledge" / "chroma").iterdir())


def test_two_writers_and_a_reader_lose_nothing(hosted, home):
    writer = """
        for batch in range(6):
            put = [Experience(action=f"{sys.argv[1]} {batch * 100 + n}") for n in range(100)]
            found = knowledge.snapshot(knowledge.commit("Add", put)).search(put[0].text, limit=1)
            assert found[0].entry == put[0]
        print("done")
        sys.stdin.read()
    """
    with child(writer, "left") as left, child(writer, "right") as right:
        revision = 0
        while revision < 12 and left.poll() is right.poll() is None:
            snapshot = hosted.snapshot()
            revision = snapshot.revision
            assert len(snapshot.entries("experience")) == 100 * revision
            assert len(snapshot.search("left 0", "experience", 150)) == min(150, 100 * revision)
        assert (left.stdout.readline(), right.stdout.readline()) == ("done\n", "done\n")
        assert len(replicas(home)) == 3
        assert finish(left) == finish(right) == ""
    expected = {*lessons(600, "left"), *lessons(600, "right")}
    assert {match.entry for match in hosted.snapshot().search("x", "experience", 2000)} == expected
    assert len(hosted.snapshot(1).search("x", "experience", 2000)) == 100


def test_a_kill_in_mid_commit_leaves_the_last_revision(hosted):
    hosted.commit("Add", lessons(3))
    code = """
        import expseek.knowledge.journal as journal
        journal._now = lambda: os.kill(os.getpid(), signal.SIGKILL)  # At the last write.
        old = [entry.id for entry in knowledge.snapshot().entries()]
        large = [Experience(action=f"{n} " + "long " * 100_000) for n in range(10)]
        knowledge.commit("Replace", large, old)
    """
    run(code, -signal.SIGKILL)
    assert hosted.commit("Add more", lessons(4)) == 2
    assert hosted.snapshot().entries("experience") == lessons(4)


def test_a_replica_killed_in_mid_write_is_rebuilt(hosted, home, assert_exact):
    hosted.commit("Add", lessons(5))
    hosted.commit("Replace", lessons(5, "new"), [lessons(5)[0].id])
    code = """
        from expseek.knowledge.chroma import Collections
        knowledge.snapshot(1).search("x")
        Collections.add = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        knowledge.snapshot(2).search("x")
    """
    run(code, -signal.SIGKILL)
    for revision in (1, 2):
        assert_exact(hosted, hosted.snapshot(revision), "lesson 0", limit=30)
    assert len(replicas(home)) == 1


def test_later_processes_reuse_the_replica_and_the_vectors(hosted, endpoint, home, tmp_path):
    (tmp_path / ".env").write_text("EXPSEEK_SEED=1\nIS_PERSISTENT=false\n")
    search = "print(knowledge.snapshot().search('lesson 1')[0].entry.text)"
    hosted.commit("Add", lessons(2))
    assert run(search) == "lesson 1"
    indexes = {path for path in replicas(home)[0].iterdir() if path.is_dir()}
    hosted.commit("Add more", lessons(3))
    assert run(search) == "lesson 1"
    assert hosted.snapshot().search("lesson 2")[0].entry.text == "lesson 2"
    assert indexes == {path for path in replicas(home)[0].iterdir() if path.is_dir()}
    assert len(embedded(endpoint)) == len(set(embedded(endpoint))) == hosted.snapshot().count()
