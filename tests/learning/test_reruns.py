"""What `learn` and `eval` replay, and what a change makes them do again."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from expseek.models.replay import weights_stamp
from expseek.traces import TraceStore
from tests.support.loopback import Response
from tests.support.runs import QUESTION, REPOSITORY
from tests.support.school import Teacher, numbered_facts, own, pupil, write_tasks
from tests.support.scripted import refusal

LEARN = ("learn", "tasks.jsonl", "--rollouts", 2, "--limit", 1, "--docs", "docs")
NOTHING = {"rollouts": 0, "calls": 0, "web": 0, "oldest": None, "age_seconds": None}


@pytest.fixture
def script(scripted, cli):
    """One `learn` has been wrong every time, and has drawn lessons from that."""
    script = scripted(pupil(lambda body: False), Teacher())
    shutil.copytree(REPOSITORY / "examples" / "docs", "docs")
    write_tasks()
    assert cli(*LEARN, "--json").json["replayed"] == NOTHING
    assert len(own(cli, "answer")) == len(own(cli, "experience")) == 1
    return script


def correct_documents():
    for path in Path("docs").rglob("*.md"):
        path.write_text(path.read_text().replace("first lit in", "first lit, for sure, in"))


def sources(cli, kind="answer"):
    return {source["run_id"] for entry in own(cli, kind) for source in entry["sources"]}


@pytest.mark.parametrize(
    "change",
    [
        lambda script, home: correct_documents(),
        lambda script, home: shutil.rmtree(home / "cache"),
        lambda script, home: ["--base-url", script.url.replace("/v1", "/other/v1")],
        lambda script, home: ["--max-tokens", 999],
        lambda script, home: ["--observation-chars", 300],
        lambda script, home: ["--python-seconds", 3],
        lambda script, home: ["--fresh"],
    ],
)
def test_a_change_makes_new_rollouts_and_the_old_lessons_go(script, cli, home, change):
    old = sources(cli, "experience")
    script.replies["agent"] = pupil(lambda body: True)
    options = change(script, home) or []
    report = cli(*LEARN, *options, "--json").json
    assert (report["runs"]["right"], report["learned"]["outdated lessons retracted"]) == (2, 2)
    assert own(cli, "answer") == []
    assert not old & sources(cli, "experience")
    assert report["calibration"]["answer"]["wrong"] == 0
    assert "wrong (by the judge, outdated)" in cli("traces", "list").out
    if options == ["--fresh"]:
        assert report["replayed"] == NOTHING
    cli("learn", "--from-traces")
    assert own(cli, "answer") == []


def test_a_changed_prompt_makes_new_rollouts(script, cli):
    shutil.copytree(REPOSITORY / "expseek", "expseek")
    with Path("expseek/prompts/agent.txt").open("a") as file:
        file.write("\nBe careful.")
    script.replies["agent"] = pupil(lambda body: True)
    subprocess.run([sys.executable, "-m", "expseek", *map(str, LEARN)], check=True)
    assert own(cli, "answer") == []


def test_other_weights_under_one_name_are_told_apart():
    for name in ("a-00001-of-00002.gguf", "a-00002-of-00002.gguf", "b.gguf"):
        Path(name).write_text("old")
    names = ("local:a-00001-of-00002.gguf", "local:b.gguf", "local:.")
    before = list(map(weights_stamp, names))
    for name in ("a-00002-of-00002.gguf", "b.gguf"):
        Path(name).write_text("newer")
    assert all(weights_stamp(name) != old for name, old in zip(names, before, strict=True))


def test_an_unchanged_rerun_is_free_and_says_what_it_replayed(script, cli):
    before = sources(cli)
    report = cli(*LEARN, "--workers", 3, "--timeout", 99, "--json").json
    assert (report["usage"]["model_calls"], report["learned"], sources(cli)) == (0, {}, before)
    assert report["replayed"]["rollouts"] == 3
    assert report["replayed"]["age_seconds"] > 0
    assert "Replayed from earlier jobs: 3 rollouts" in cli(*LEARN).out


def test_undoing_a_change_brings_the_lessons_back(script, cli):
    script.replies["agent"] = pupil(lambda body: True)
    cli(*LEARN, "--max-tokens", 999)
    assert own(cli, "answer") == []
    assert cli(*LEARN, "--json").json["usage"]["model_calls"] == 0
    assert len(own(cli, "answer")) == 1


def test_lessons_go_although_their_traces_were_deleted(script, cli):
    cli("traces", "delete", "--all")
    script.replies["agent"] = pupil(lambda body: True)
    cli(*LEARN)
    assert own(cli, "answer") == []


def test_a_lesson_stands_while_another_task_bears_it_out(script, cli):
    other = ("learn", write_tasks(numbered_facts(1), "other.jsonl"), *LEARN[2:])
    cli(*other)
    script.replies["agent"] = pupil(lambda body: True)
    cli(*LEARN, "--fresh")
    assert len(sources(cli)) == 2
    cli(*other, "--fresh")
    assert own(cli, "answer") == []


def test_a_job_that_scores_nothing_fails_and_costs_no_lesson(script, cli, serve):
    before = own(cli, "answer")
    assert cli(*LEARN, "--base-url", serve(lambda _: Response(status=401)).url).code == 1
    script.replies["judge"] = [refusal(401, "no")]
    failed = cli(*LEARN, "--judge-model", "judge")
    assert (failed.code, "no run could be scored: judge" in failed.err) == (1, True)
    assert own(cli, "answer") == before


def test_runs_that_were_graded_by_containing_the_answer_calibrate_nothing(script, cli, home):
    store = TraceStore(home / "traces")
    run = store.get(store.run_ids()[-1])
    run |= {"run_id": "learn-0123456789abcdef", "run": run["run"] | {"question": "Who?"}}
    before = cli(*LEARN, "--json").json["calibration"]["answer"]["n"]
    store.put(run | {"grade": run["grade"] | {"by": "match", "correct": True}})
    assert cli(*LEARN, "--json").json["calibration"]["answer"]["n"] == before
    assert "right (by containing a gold answer)" in cli("traces", "list").out


def test_eval_says_how_old_its_replays_are_and_a_stopped_fresh_job_uses_none(scripted, cli, home):
    script = scripted(pupil(lambda body: False))
    command = ("eval", write_tasks(), "--arms", "none", "--limit", 1)
    assert "Replayed" not in cli(*command).out
    with closing(sqlite3.connect(home / "cache" / "responses.sqlite")) as cache, cache:
        cache.execute("UPDATE replies SET made = made - 3 * 86400")
    assert "up to 3 days old" in cli(*command).out
    script.replies["agent"] = [refusal(401, "no")]
    assert cli(*command, "--fresh").code == 1
    script.replies["agent"] = pupil(lambda body: True)
    report = cli(*command, "--json").json
    assert (report["arms"]["none"]["accuracy"], report["replayed"]) == (1, NOTHING)


@pytest.mark.parametrize("command", ["eval", "learn"])
def test_a_report_says_when_the_judge_is_not_trusted(scripted, serve, cli, command):
    scripted(pupil(lambda body: False), Teacher())
    message = {"role": "assistant", "content": "Same"}
    agreeable = serve(lambda _: {"choices": [{"index": 0, "message": message}]})
    job = (command, write_tasks(), "--limit", 1, "--rollouts", 1)
    assert cli(*job, "--json").json["judge"] == {"model": "guide", "trusted": True}
    job += ("--judge-model", "yes-man", "--judge-base-url", agreeable.url)
    assert cli(*job, "--json").json["judge"] == {"model": "yes-man", "trusted": False}
    assert "The judge, yes-man, is not trusted" in cli(*job).out


def test_a_corrected_gold_answer_retracts_all_that_the_wrong_one_taught(scripted, cli):
    script, question = scripted(pupil(lambda body: True), Teacher()), QUESTION
    cli("learn", write_tasks({question: ("1911", "")}), "--rollouts", 2)
    assert own(cli, "experience")
    script.replies["guide"] = Teacher(critique={"operations": []})
    cli("learn", write_tasks({question: ("1874", "")}), "--rollouts", 2)
    assert own(cli, "experience") == own(cli, "answer") == []
