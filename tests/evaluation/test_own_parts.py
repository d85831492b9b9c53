"""`learn` and `eval` with the user's own tools and metric."""

import json
import sys
from pathlib import Path

import pytest

from expseek.traces import read_trace
from tests.support.depot import METRIC, OWN, TOOLS, clerk, write_depot
from tests.support.school import Teacher, numbered_facts, pupil, write_tasks
from tests.support.scripted import answer, call

EVAL = ("eval", "tasks.jsonl", "--arms", "none", "--json")
LEARN = ("learn", "tasks.jsonl", "--rollouts", "1", "--json")


@pytest.fixture
def script(scripted, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    write_depot()
    return scripted(clerk, Teacher())


def grades(report, arm="none"):
    traces = map(read_trace, Path(report["traces"]).glob(f"{arm}/*.jsonl"))
    return [trace["grade"] for trace in sorted(traces, key=lambda t: t["run"]["question"])]


def test_the_metric_grades_runs_of_own_tools_on_tasks_without_answers(script, cli):
    report = cli(*EVAL, *OWN).json
    assert (report["arms"]["none"]["accuracy"], report["arms"]["none"]["score"]) == (0.5, 0.625)
    assert [(each["correct"], each["by"], each["reason"]) for each in grades(report)] == [
        (True, "metric", ""),
        (False, "metric", "A box holds ten."),
    ]
    assert not script.graded


@pytest.mark.parametrize(
    ("returned", "correct"),
    [
        ("True", True),
        ("__import__('numpy').False_", False),
        ("0.5", True),
        ("0.4, None", False),
        ("{'score': 1, 'feedback': 'good'}", True),
        ("None", None),
        ("'yes'", None),
        ("7", None),
        ("float('nan')", None),
        ("task['missing']", None),
    ],
)
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_what_a_metric_may_return(script, cli, kind, returned, correct):
    Path("marking.py").write_text(f"{kind} metric(task, answer): return {returned}")
    outcome = cli(*EVAL, *OWN)
    assert {each["correct"] for each in grades(json.loads(outcome.out))} == {correct}
    assert ("the metric failed" in outcome.err) == (correct is None)


def test_the_metric_outranks_answers_which_some_tasks_may_lack(script, cli):
    rows = [json.loads(line) for line in Path("tasks.jsonl").read_text().splitlines()]
    Path("tasks.jsonl").write_text(json.dumps([rows[0], {**rows[1], "answer": "7"}]))
    assert [each["correct"] for each in grades(cli(*EVAL, *OWN).json)] == [True, False]


def test_learning_hears_the_metrics_words(script, cli):
    assert cli(*LEARN, *OWN).json["runs"]["provisional"] == 0
    told = [prompt for prompt in script.prompts("guide") if "A box holds ten." in prompt]
    assert any("wrong_steps" in prompt for prompt in told)
    assert any("Contrast what worked" in prompt for prompt in told)


def test_a_metric_that_raises_teaches_nothing(script, cli):
    Path("marking.py").write_text("def metric(task, answer): return 1 / (task['count'] == 12)")
    report = cli(*LEARN, *OWN).json
    assert (report["runs"]["wrong"], report["runs"]["unscored"]) == (0, 1)
    assert "ZeroDivisionError" in report["failures"][0]["reason"]


@pytest.mark.parametrize(
    ("file", "edited"),
    [
        ("depot.py", TOOLS.replace("nails=7", "nails=70")),
        ("marking.py", METRIC.replace("answer == str", "answer in str")),
    ],
)
def test_an_edit_replays_nothing_stale(script, cli, file, edited):
    assert cli(*LEARN, *OWN).json["runs"]["wrong"] >= 1
    assert cli(*LEARN, *OWN).json["replayed"]["rollouts"] >= 2
    assert cli(*EVAL, *OWN).json["arms"]["none"]["accuracy"] == 0.5
    Path(file).write_text(edited)
    report = cli(*LEARN, *OWN).json
    assert (report["runs"]["wrong"], report["replayed"]["rollouts"]) == (0, 0)
    assert cli(*EVAL, *OWN).json["arms"]["none"]["accuracy"] == 1


def test_tools_from_a_module_and_an_edit_to_what_it_imports(script, cli):
    Path("shop").mkdir()
    Path("shop/counts.py").write_text(TOOLS)
    Path("shop/__init__.py").write_text("from shop.counts import tools")
    own = ("--tools", "shop:tools", *OWN[2:])
    assert cli(*LEARN, *own).json["runs"]["right"] == 1
    Path("shop/counts.py").write_text(TOOLS + "# edited")
    assert cli(*LEARN, *own).json["replayed"]["rollouts"] == 0


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--tools", "depot.py", "expected FILE.py:NAME"),
        ("--tools", "gone.py:tools", "there is no file gone.py"),
        ("--tools", "depot.py:other", "defines no 'other'"),
        ("--tools", "no_such.module:tools", "ModuleNotFoundError"),
        ("--tools", "broken.py:tools", "SyntaxError"),
        ("--tools", "odd.py:words", "not str"),
        ("--tools", "odd.py:bare", "docstring"),
        ("--metric", "odd.py:words", "metric(task, answer)"),
        ("--metric", "odd.py:bare", "metric(task, answer)"),
    ],
)
def test_bad_code_is_refused_before_any_call(script, cli, option, value, message):
    Path("broken.py").write_text("def (")
    Path("odd.py").write_text("print('hello')\nwords = ['a']\ndef bare(x): return x")
    outcome = cli(*EVAL, *OWN, option, value)
    assert (outcome.code, outcome.out, script.bodies["agent"]) == (2, "", [])
    assert f"{option}: " in outcome.err
    assert message in outcome.err


def test_the_unlearned_arm_has_no_lessons_and_no_bands(scripted, cli):
    scripted(pupil(), Teacher())
    cli("learn", write_tasks(numbered_facts(12), "train.jsonl"))
    command = ("eval", write_tasks(), "--arms", "unlearned,full")
    report = cli(*command, "--json").json
    for arm, has_learned in (("unlearned", False), ("full", True)):
        traces = list(map(read_trace, Path(report["traces"]).glob(f"{arm}/*.jsonl")))
        assert {bool(trace["run"]["briefing"]) for trace in traces} == {has_learned}
        assert {bool(trace.get("bands")) for trace in traces} == {has_learned}
    assert report["arms"]["unlearned"]["against_unlearned"] is None
    assert report["arms"]["full"]["against_unlearned"]["n"] == 4
    assert "full against unlearned: " in cli(*command).out


def test_public_tasks_run_with_their_own_tool_and_metric(scripted, cli, shared_data):
    query = "select city_name from city where state_name = 'louisiana' order by population desc"
    script = scripted([call("sql", query=query), answer("new orleans")])
    code, tasks = shared_data / "geoquery/agent.py", shared_data / "geoquery/test.jsonl"
    own = ("--tools", f"{code}:tools", "--metric", f"{code}:metric")
    report = cli("eval", tasks, *EVAL[2:], "--limit", 1, *own).json
    assert report["arms"]["none"]["accuracy"] == 1
    assert "baton rouge" in script.prompts("agent")[-1]
