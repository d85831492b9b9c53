"""Writers beside a served graph, kills and full disks, with real processes."""

import json
from pathlib import Path

from langgraph_sdk import get_sync_client

from tests.knowledge.support import child, finish, lessons, own, run
from tests.support.runs import QUESTION, RIGHT, SEARCH, by_turn
from tests.support.served import langgraph_dev

WRITER = """
    knowledge.embed(["load the client"])
    print("ready")
    for start in sys.stdin:
        for first in range(int(start), int(start) + 300, 20):
            knowledge.commit("Add", [
                Triplet(kind="process", topic=f"{sys.argv[1]} {n}", behaviour="b", mistake="m",
                        guidance="g")
                for n in range(first, first + 20)
            ])
"""

# Each revision replaces all 50 entries, so a torn one would show two generations or none.
KILLER = """
    import random, time
    import chromadb

    def generation(number):
        return [
            Experience(id=f"{number}-{n}", action=f"lesson {n}", origin="learned")
            for n in range(50)
        ]

    def write_forever(pipe, searches):
        while True:
            snapshot = knowledge.snapshot()
            if searches and snapshot.revision:
                assert snapshot.search("lesson 7", "experience")[0].entry.action == "lesson 7"
            number = snapshot.revision + 1
            old = [entry.id for entry in generation(number - 1)]
            change = Change(message="m", put=generation(number), remove=old, receipts=[str(number)])
            os.write(pipe, b"%d " % knowledge.learn(change))

    knowledge.learn(Change(message="m", put=generation(1), receipts=["1"]))
    random.seed(1)
    for kill in range(50):
        reading, writing = os.pipe()
        if not (writer := os.fork()):
            write_forever(writing, searches=kill % 5 == 4)
        os.close(writing)
        confirmed = os.read(reading, 4096)
        time.sleep(random.uniform(0, 0.08))
        os.kill(writer, signal.SIGKILL)
        assert os.waitpid(writer, 0)[1] == signal.SIGKILL
        confirmed = int((confirmed + os.read(reading, 4096)).split()[-1])
        os.close(reading)
        snapshot = knowledge.snapshot()
        assert snapshot.revision in (confirmed, confirmed + 1)
        assert snapshot.entries("experience") == generation(snapshot.revision)
        assert knowledge.journal.receipts() == {str(n + 1) for n in range(snapshot.revision)}
    print(snapshot.revision)
"""

FULL_DISK = """
    import resource
    from expseek.cli import main
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    sys.stderr = sys.stdout
    print(main({arguments!r}))
"""


def test_two_writers_lose_nothing_while_a_served_graph_reads(hosted, scripted, kb, tmp_path):
    scripted(by_turn(SEARCH, RIGHT))
    states = []
    with (
        child(WRITER, "left") as left,
        child(WRITER, "right") as right,
        langgraph_dev(tmp_path) as url,
    ):
        client = get_sync_client(url=url, api_key=None)

        def ask():
            thread = client.threads.create()["thread_id"]
            question = {"messages": [{"role": "user", "content": QUESTION}]}
            options = {"trigger": "always", "guide_steps": "process"}
            client.runs.wait(thread, "expseek", input=question, context=options)
            states.append(client.threads.get_state(thread)["values"])

        assert left.stdout.readline() == right.stdout.readline() == "ready\n"
        for start in range(0, 1500, 300):
            for writer in (left, right):
                print(start, file=writer.stdin, flush=True)
            ask()
        assert finish(left) == finish(right) == ""
        ask()

    expected = sorted(f"{side} {n}" for side in ("left", "right") for n in range(1500))
    listed = kb("list", "--kind", "process")
    assert sorted(entry["topic"] for entry in listed if entry["origin"] != "starter") == expected
    assert kb("search", "x", "--kind", "process", "--limit", 1000)[999]
    revisions = [state["run"]["revision"] for state in states]
    assert revisions == sorted(revisions)
    assert revisions[0] < revisions[-1] == 150
    for state in states:
        snapshot, step = hosted.snapshot(state["run"]["revision"]), state["steps"][0]
        assert (state["answer"], step["notes"]) == ("1874", [])
        assert len(snapshot.get_many(step["guidance"]["lessons"])) == 3
        assert len(own(snapshot, "process")) == 20 * snapshot.revision


def test_fifty_kills_at_random_points_leave_whole_revisions(hosted, assert_exact):
    assert int(run(KILLER)) == hosted.snapshot().revision > 50
    hosted.check()
    assert_exact(hosted, hosted.snapshot(), "lesson 3", "experience", limit=50)


def test_an_export_that_does_not_fit_leaves_the_earlier_pack(hosted, kb):
    hosted.commit("Add", lessons(2))
    kb("export", "pack")
    before = {path: path.read_bytes() for path in Path("pack").iterdir()}
    kb("add", "long " * 39_000)
    said = run(FULL_DISK.format(arguments=["kb", "export", "pack"]))
    assert said.endswith("free space and the folder's permissions\n1")
    assert {path: path.read_bytes() for path in Path("pack").iterdir()} == before


def test_an_import_that_does_not_fit_changes_nothing(hosted, kb):
    hosted.commit("Add", lessons(2))
    Path("large.json").write_text(json.dumps({"E0": "short", "E1": "long " * 39_000}))
    said = run(FULL_DISK.format(arguments=["kb", "import", "large.json"]))
    assert ("free space" in said, said[-1]) == (True, "1")
    assert hosted.snapshot().entries("experience") == lessons(2)
    assert kb("import", "large.json") == {
        "revision": 2,
        "added": 2,
        "unchanged": 0,
        "updated": 0,
        "kept": 0,
        "beside": 0,
    }


def test_an_entry_too_long_to_import_again_is_not_added(hosted, cli):
    done = cli("kb", "add", "long " * 50_000)
    assert (done.code, "200,000 characters" in done.err) == (2, True)
