"""`learn` and `evaluate` in Python, and figures by a column."""

from pathlib import Path

import pytest

from expseek import ExpseekError, Settings, evaluate, learn
from tests.support.depot import TASKS, clerk, write_depot
from tests.support.school import Teacher


def counter(nails):
    def stock(item: str) -> str:
        """Counts an item."""
        return f"counted {12 if item == 'bolts' else nails}"

    return stock


def metric(task, answer):
    return answer == str(task["count"])


OWN = {"tools": [counter(7)], "metric": metric}


@pytest.fixture(autouse=True)
def script(scripted):
    return scripted(clerk, Teacher())


def test_they_return_what_the_commands_print(cli, capsys, tmp_path):
    flags = ("--tools", f"{__name__}:STOCK", "--metric", f"{__name__}:metric", "--json")
    other = Settings(home=tmp_path / "other")
    learned = learn(TASKS, **OWN, rollouts=1, settings=other, progress=False)
    assert capsys.readouterr() == ("", "")
    printed = cli("learn", write_depot(), "--rollouts", 1, *flags).json
    assert learned.keys() == printed.keys()
    assert (learned["runs"], learned["entries"]) == (printed["runs"], printed["entries"])
    report = evaluate(Path("tasks.jsonl"), **OWN, settings=other, csv="runs.csv")
    printed = cli("eval", "tasks.jsonl", *flags).json
    assert report.keys() == printed.keys()
    assert report["arms"]["full"]["difference"] == printed["arms"]["full"]["difference"]
    assert len(Path("runs.csv").read_text().splitlines()) == 5


STOCK = counter(7)


def test_tools_that_differ_only_in_a_bound_value_share_no_rollouts():
    assert learn(TASKS, **OWN, rollouts=1)["runs"]["wrong"] == 1
    assert learn(TASKS, tools=[counter(7)], metric=metric, rollouts=1)["replayed"]["rollouts"]
    assert learn(TASKS, tools=[counter(70)], metric=metric, rollouts=1)["runs"]["wrong"] == 0


def test_a_review_leaves_a_proposal_and_saved_runs_teach():
    report = learn(iter(TASKS), **OWN, rollouts=1, review=True)
    assert (bool(report["proposal"]), report["revision"]) == (True, 0)
    assert learn(from_traces=True)["revision"] > 0


def test_each_value_of_a_column_is_reported_apart(cli):
    tasks = [{**TASKS[0], "New Shape": True}, {**TASKS[1], "New Shape": False}, TASKS[0]]
    by = evaluate(tasks, **OWN, arms="unlearned,full", by=["new_shape", "aisle"])["arms"]["full"][
        "by"
    ]
    shapes = {value: (each["n"], each["accuracy"]) for value, each in by["new_shape"].items()}
    assert shapes == {"true": (1, 1), "false": (1, 0), "(blank)": (1, 1)}
    assert by["aisle"]["north"]["against_unlearned"]["n"] == 2
    flags = ("--tools", f"{__name__}:STOCK", "--metric", f"{__name__}:metric", "--by", "aisle")
    north, south = cli("eval", write_depot(), *flags).out.split("Where aisle is ")[1:]
    assert ("100.0%" in north, "100.0%" in south) == (True, False)


@pytest.mark.parametrize(
    ("job", "tasks", "options", "message"),
    [
        (evaluate, [], {}, "holds no tasks"),
        (evaluate, TASKS[0], {}, "a list of dicts"),
        (learn, TASKS[0], {}, "a list of dicts"),
        (learn, None, {}, "a list of dicts"),
        (learn, [TASKS[0], {"count": 1}], {}, "task 2: the question is missing"),
        (learn, "gone.csv", {}, "cannot read gone.csv"),
        (learn, TASKS, {"only": "all"}, "--only"),
        (learn, TASKS, {"rollouts": 0}, "--rollouts"),
        (learn, (), {"from_traces": True}, "drop --tools and --metric"),
        (evaluate, TASKS, {"limit": -1}, "--limit"),
        (evaluate, TASKS, {"by": "shelf"}, "no column 'shelf'; choose from question, count"),
        (evaluate, TASKS, {"metric": None}, "no answers to grade against"),
        (evaluate, TASKS, {"settings": {"seed": 1}}, "expected Settings"),
    ],
)
def test_bad_arguments_are_refused_before_any_call(script, job, tasks, options, message):
    with pytest.raises(ExpseekError, match=message):
        job(tasks, **OWN | options)
    assert not script.bodies["agent"]
