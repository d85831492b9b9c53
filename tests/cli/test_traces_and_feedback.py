import subprocess
import sys

import pytest
from PIL import Image

import expseek
from expseek.images import ImageStore
from expseek.traces import TraceStore, answer_grades
from tests.support.runs import QUESTION, RIGHT, SEARCH, by_turn
from tests.support.school import Teacher
from tests.support.scripted import answer


@pytest.fixture
def store(home):
    return TraceStore(home / "traces")


@pytest.fixture
def ask(scripted, cli):
    scripted(by_turn(SEARCH, RIGHT))
    return lambda *options: cli("ask", QUESTION, "--json", *options).json["run_id"]


def test_later_feedback_replaces_earlier_and_clears_the_verdicts(ask, cli, store):
    run = ask()
    assert cli("feedback", run[:-3], "--bad", "--answer", "1875", "--json").json["run_id"] == run
    grade = store.get(run)["grade"]
    assert (grade["correct"], grade["by"], grade["gold"]) == (False, "feedback", ["1875"])
    store.note(run, {"wrong_steps": [1]})
    assert store.get(run)["wrong_steps"] == [1]
    assert expseek.give_feedback(run, good=True)["gold"] == ["1874"]
    assert store.get(run)["grade"]["correct"] is True
    assert "wrong_steps" not in store.get(run)
    assert expseek.give_feedback(run, good=False)["gold"] == []


def test_bad_feedback_says_why_and_changes_nothing(ask, cli, store):
    run = ask()
    store.path("running").write_bytes(store.path(run).read_bytes().splitlines(keepends=True)[0])
    sizes = store.size(run), store.size("running")
    for arguments, named in [
        ([run], "either --good or --bad"),
        ([run, "--good", "--bad"], "either --good or --bad"),
        ([run, "--bad", "--answer", " "], "empty"),
        ([run, "--bad", "--answer", "1874"], "own answer"),
        (["running", "--good"], "has not finished"),
        (["absent", "--good"], "there is no run 'absent'"),
    ]:
        refused = cli("feedback", *arguments)
        assert (refused.code, named in refused.err) == (2, True)
    assert (store.size(run), store.size("running")) == sizes


def test_feedback_follows_a_torn_line(ask, cli, store):
    run = ask()
    with store.path(run).open("ab") as file:
        file.write(b'{"grade": {"corr')
    assert cli("feedback", run, "--good").code == 0
    assert store.get(run)["grade"]["correct"] is True


def test_processes_that_write_to_one_trace_lose_no_line(ask, store):
    run = ask()
    code = (
        "import pathlib, sys\nfrom expseek.traces import TraceStore\n"
        "write = getattr(TraceStore(pathlib.Path(sys.argv[1])), sys.argv[3])\n"
        "for n in range(40): write(sys.argv[2], {f'{sys.argv[3]} {n}': 'x' * 20_000})"
    )
    command = [sys.executable, "-c", code, store.folder, run]
    writers = [subprocess.Popen([*command, method]) for method in ("append", "note")]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert {f"{m} {n}" for m in ("append", "note") for n in range(40)} <= store.get(run).keys()


@pytest.mark.parametrize("index", [None, b"not a database" * 99], ids=["deleted", "damaged"])
def test_outcomes_are_counted_and_outlast_the_index(ask, cli, store, index):
    first = store.get(ask("--trigger", "always"))
    lesson = first["steps"][0]["guidance"]["lessons"][0]
    for name, verdict in (("right", "--good"), ("wrong", "--bad"), ("wrong-too", "--bad")):
        store.put({**first, "run_id": name})
        cli("feedback", name, verdict)
    briefed = {**first["run"], "briefing": {"used": ["skill"]}}
    store.put({**store.get("right"), "run": briefed})
    entropies = store.recent_entropies("agent", 20, "process", 10)

    (store.folder / "index.sqlite").unlink()
    if index:
        (store.folder / "index.sqlite").write_bytes(index)
    store.index("right")
    assert store.recent_entropies("agent", 20, "process", 10) == entropies != []
    assert store.outcomes(["skill", "unused"]) == {"skill": (1, 1, 0, 0), "unused": (0, 0, 0, 0)}
    shown = cli("kb", "show", lesson, "--json").json
    assert shown["outcomes"] == {"used": 4, "right": 1, "wrong": 2, "provisional": 0}


def test_a_provisional_grade_is_marked(ask, cli, store):
    run = ask("--trigger", "always")
    lesson = store.get(run)["steps"][0]["guidance"]["lessons"][0]
    store.note(run, {"grade": {"correct": True, "by": "agreement", "gold": [], "reason": ""}})
    assert f"{run}  right (provisional)  " in cli("traces", "list").out
    assert "provisional grades: 1 of 1" in cli("kb", "show", lesson).out
    assert cli("kb", "show", lesson, "--json").json["outcomes"]["provisional"] == 1


def test_runs_are_listed_and_deleted(ask, cli, store):
    first, second = ask(), ask()
    cli("feedback", first, "--good")
    listed = {run.pop("run_id"): run for run in cli("traces", "list", "--json").json}
    assert [(listed[run]["answer"], listed[run]["correct"]) for run in (first, second)] == [
        ("1874", True),
        ("1874", None),
    ]
    assert f"{first}  right (by feedback)  {QUESTION} -> 1874" in cli("traces", "list").out

    for refused in ([], [first, "--all"], [first, "absent"], [first[:2]]):
        assert cli("traces", "delete", *refused).code == 2
    assert cli("traces", "delete", first[:-2], "--json").json == {"deleted": [first]}
    assert store.run_ids() == [second]
    assert cli("traces", "delete", "--all", "--json").json == {"deleted": [second]}
    assert QUESTION.encode() not in (store.folder / "index.sqlite").read_bytes()
    assert store.recent_entropies("agent", 20, "process", 10) == []


def test_deleting_runs_removes_the_images_that_only_they_used(ask, cli, store, home):
    images = ImageStore(home / "images")
    colours = {}
    for colour in ("red", "green", "blue", "black", "white"):
        Image.new("RGB", (8, 8), colour).save(f"{colour}.png")
        colours[images.add_file(f"{colour}.png")] = colour

    def asked_with(*names):
        return ask(*(f"--image={name}.png" for name in names))

    def left():
        return {colours[folder.name] for folder in images.folder.iterdir()}

    first, second = asked_with("red", "green", "blue", "black"), asked_with("green")
    evaluated, damaged = store.path(asked_with("blue")), store.path(asked_with("black"))
    (arm := home / "evaluations" / "one" / "full").mkdir(parents=True)
    evaluated.rename(arm / evaluated.name)
    damaged.write_bytes(damaged.read_bytes() + b"not JSON\n")

    assert cli("traces", "delete", first).code == 0
    assert left() == {"green", "blue", "black", "white"}
    assert cli("traces", "delete", second).code == 0
    assert left() == {"blue", "black", "white"}
    assert cli("traces", "delete", "--all").code == 0
    assert store.run_ids() == []
    assert left() == set()


def test_a_newer_trace_is_listed_as_such_and_left_alone(ask, cli, store):
    path = store.path(ask())
    newer = path.read_bytes().replace(b'"version":1', b'"version":2', 1)
    path.write_bytes(newer)
    assert "newer expseek" in cli("traces", "list").out
    refused = cli("feedback", path.stem, "--good")
    assert (refused.code, "upgrade" in refused.err, path.read_bytes()) == (1, True, newer)


@pytest.mark.parametrize(
    ("first", "last", "verdict", "first_is_right"),
    [
        ("1911", "1874", ["--good"], False),
        ("1874.", "1874", ["--good"], True),
        ("1874", "It was lit in 1874", ["--good"], None),
        ("1874", "It was lit in 1874", ["--good", "--answer", "1874"], True),
        ("1874", "1911", ["--bad"], None),
        ("1911.", "1911", ["--bad"], False),
        ("1874", "1911", ["--bad", "--answer", "1874"], True),
        ("1874, 1911", "1911, 1874", ["--bad", "--answer", "1874, 1911"], True),
        ("1958", "1911", ["--bad", "--answer", "1874"], False),
        ("1874", "1911", ["--bad", "--answer", "It was lit in 1874"], None),
        ("1874 or 1958", "1874 or 1911", ["--bad", "--answer", "1874"], None),
    ],
)
def test_feedback_grades_a_replaced_answer_when_it_can_tell(
    scripted, cli, store, first, last, verdict, first_is_right
):
    scripted(by_turn(SEARCH, answer(first), answer(last)))
    guided = ("--trigger", "always", "--guide-steps", "answer", "--method", "paper")
    run = cli("ask", QUESTION, *guided, "--json").json["run_id"]
    cli("feedback", run, "--bad", "--answer", first)
    assert cli("feedback", store.path(run), *verdict).code == 0
    grades = answer_grades(store.get(run))
    assert (grades.get(1), grades[2]) == (first_is_right, "--good" in verdict)


def test_a_limit_on_saved_runs_counts_only_graded_questions(scripted, cli, store):
    scripted(by_turn(SEARCH, RIGHT), Teacher())
    for question in ("Who?", "When?", "Why?"):
        cli("ask", question)
    for run in store.run_ids()[1:]:
        cli("feedback", run, "--bad", "--answer", "1875")
    printed = cli("learn", "--from-traces", "--limit", 1, "--only", "banks").out
    assert "Runs: 1 wrong\nLearned: 1 answer triplet, 1 failed run taught" in printed
    assert "1 answer triplet in 1 topic, 2 experiences" in printed  # The two corrections.
