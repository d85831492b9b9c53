import csv
import json
import random
from pathlib import Path

import pytest

from expseek.evaluation.arms import ARMS
from expseek.evaluation.metrics import paired_interval
from expseek.traces import read_trace
from tests.support.loopback import Response
from tests.support.school import FACTS, pupil, write_tasks
from tests.support.scripted import answer, call, fair_judge, pair_to_judge, prompt_of, refusal

QUESTIONS = list(FACTS)


def right_when_guided(body):
    prompt = prompt_of(body)
    return QUESTIONS[0] in prompt or ("</guidance>" in prompt and QUESTIONS[3] not in prompt)


def test_arms_are_compared_on_shared_steps_and_a_rerun_is_free(scripted, cli):
    script = scripted(pupil(right_when_guided))
    command = ("eval", write_tasks(), "--band", "answer=0.4:0.5", "--json")
    report = cli(*command).json
    none, full = report["arms"]["none"], report["arms"]["full"]
    assert (none["n"], none["accuracy"], none["exact_match"], none["f1"]) == (4, 0.25, 0.25, 0.25)
    assert (full["accuracy"], full["unscored"], full["interventions"]) == (0.75, 0, 0.75)
    assert (none["steps"], none["tokens"], full["steps"]) == (2, 220, 2.75)
    difference = full["difference"]
    assert (difference["accuracy"], difference["fixed"], difference["broken"]) == (0.5, 2, 0)
    assert difference["interval"] == pytest.approx([-0.166, 0.832], abs=0.001)
    shift = full["entropy_around_guidance"]["answer"]
    assert shift["n"] == 3
    assert shift["after"] < shift["before"]
    assert len(script.bodies["agent"]) == 4 * 2 + 3
    assert report["usage"]["model_calls"] == 4 * 2 + 3 + 3 + len(script.graded)
    traces = [read_trace(path) for path in Path(report["traces"]).glob("full/*.jsonl")]
    assert sorted(trace["grade"]["correct"] for trace in traces) == [False, True, True, True]

    again = cli(*command).json
    assert again["usage"]["model_calls"] == 0
    assert (again["arms"]["full"]["tokens"], len(script.bodies["agent"])) == (full["tokens"], 11)


def fair_judge_of_calm_steps(body):
    return fair_judge()(body) if pair_to_judge(body) else "NO"


def test_every_arm_runs_and_is_tabled(scripted, cli):
    script = scripted(pupil(right_when_guided), judge=fair_judge_of_calm_steps)
    options = ("--arms", ",".join(ARMS), "--band", "answer=0.4:0.5", "--judge-model", "judge")
    table = cli("eval", write_tasks(), *options).out
    arms = cli("eval", write_tasks(), *options, "--json").json["arms"]
    guided = {name for name, figures in arms.items() if figures["interventions"]}
    assert guided == set(ARMS) - {"none", "process-only", "judge", "skills-only"}
    assert {body["temperature"] for body in script.bodies["agent"]} == {0.2}
    assert "full against none: +50.0 points" in table
    assert "75.0%" in table


def test_pass_at_k_and_limit(scripted, cli):
    scripted(pupil())
    options = ("--arms", "none", "--rollouts", 8, "--limit", 2, "--json")
    none = cli("eval", write_tasks(), *options).json["arms"]["none"]
    assert (none["n"], none["runs"], none["k"], none["pass_at_k"]) == (2, 16, 8, 1)
    assert 0 < none["accuracy"] < 1


def test_a_crash_and_a_missing_image_stay_in_the_denominator(scripted, cli):
    right = pupil(lambda body: True)
    scripted(
        lambda body: refusal(400, "model bug") if "ferry take" in prompt_of(body) else right(body)
    )
    rows = [{"question": question, "answer": gold} for question, (gold, _) in FACTS.items()]
    rows[2]["images"] = ["gone.png"]
    Path("tasks.json").write_text(json.dumps(rows))
    none = cli("eval", "tasks.json", "--arms", "none", "--json").json["arms"]["none"]
    assert (none["n"], none["unscored"], none["accuracy"]) == (4, 2, 0.5)
    assert [failure["task"] for failure in none["failures"]] == ["2", "3"]
    assert "gone.png" in cli("eval", "tasks.json", "--arms", "none").out


def test_a_guide_that_is_down_does_not_pass_for_guidance_that_does_not_help(scripted, cli):
    scripted(pupil(right_when_guided), [refusal(401, "no")])
    full = cli("eval", write_tasks(), "--band", "answer=0.4:0.5", "--json").json["arms"]["full"]
    assert (full["unscored"], full["difference"]["n"]) == (3, 1)


def test_the_web_holds_still_but_an_outage_is_not_kept(scripted, serve, cli, monkeypatch):
    results = [{"url": "https://example.org", "title": "T", "content": "Lit in 1874."}]
    replies = [Response({}, 401), {"results": results}]
    tavily = serve(lambda request: replies.pop(0))
    scripted(pupil(lambda body: True))
    monkeypatch.delenv("EXPSEEK_DOCS")
    monkeypatch.setenv("TAVILY_API_KEY", "k")
    options = ("--limit", 1, "--arms", "none", "--tavily-url", tavily.url, "--json")
    outcomes = [cli("eval", write_tasks(), *options) for _ in range(3)]
    assert [outcome.code for outcome in outcomes] == [1, 0, 0]
    assert "no run could be scored" in outcomes[0].err
    reports = [json.loads(outcome.out) for outcome in outcomes]
    assert [report["replayed"]["web"] for report in reports] == [0, 0, 1]
    runs = [report["arms"]["none"] for report in reports]
    assert [(run["unscored"], run["accuracy"]) for run in runs] == [(1, 0), (0, 1), (0, 1)]
    assert len(tavily.requests) == 2


def test_a_wrong_key_ends_the_job_at_once(scripted, cli):
    script = scripted([refusal(401, "no")])
    facts = {f"Question {number}?": ("1", "2") for number in range(200)}
    outcome = cli("eval", write_tasks(facts), "--workers", 2)
    assert outcome.code == 1
    assert "OPENAI_API_KEY" in outcome.err
    assert len(script.bodies["agent"]) < 40


def test_exported_text_stays_text(scripted, cli):
    scripted([call(query="x"), answer('=HYPERLINK("x")')])
    cli("eval", write_tasks({"@who, 中文?": ("+1", "")}), "--arms", "none", "--csv", "runs.csv")
    with Path("runs.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["question"], row["gold"]) == ("'@who, 中文?", "'+1")
    assert (row["graded_by"], row["exact_match"]) == ("judge", "False")
    assert row["answer"] == '\'=HYPERLINK("x")'


@pytest.mark.parametrize("destination", ["absent/runs.csv", ".", "./tasks.jsonl"])
def test_a_bad_csv_path_is_refused_before_any_call(scripted, cli, destination):
    script = scripted(pupil())
    tasks = Path(write_tasks()).read_text()
    outcome = cli("eval", "tasks.jsonl", "--csv", destination)
    assert (outcome.code, "--csv" in outcome.err, script.bodies["agent"]) == (2, True, [])
    assert Path("tasks.jsonl").read_text() == tasks


def test_an_unknown_arm_and_tasks_without_answers_are_refused(scripted, cli):
    scripted(pupil())
    assert "no arm 'fast'" in cli("eval", write_tasks(), "--arms", "none,fast").err
    Path("bare.jsonl").write_text('{"question": "Why?"}')
    assert "no answers" in cli("eval", "bare.jsonl").err


@pytest.mark.parametrize("questions", [20, 120])
def test_the_paired_interval_covers_the_true_difference(questions):
    draw = random.Random(0)
    samples = (draw.choices([1, -1, 0], [0.15, 0.05, 0.8], k=questions) for _ in range(1000))
    covered = sum(lower <= 0.1 <= upper for lower, upper in map(paired_interval, samples))
    assert 930 <= covered <= 990
