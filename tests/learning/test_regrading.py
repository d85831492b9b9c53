"""Runs that 0.1.0 graded by containment are graded again before they teach."""

import pytest

from expseek.traces import TraceStore
from tests.support.runs import QUESTION, SEARCH
from tests.support.school import Teacher, own
from tests.support.scripted import answer, fair_judge, refusal

MATCH = {"correct": True, "by": "match", "gold": ["1874"], "reason": ""}
LEARN = ("learn", "--from-traces", "--judge-model", "judge")


@pytest.fixture
def script(scripted, cli, home):
    """The home has a right run and one that only contains the gold answer. Both passed."""
    replies = [SEARCH, answer("1874"), SEARCH, answer("1874 or 1911")]
    script = scripted(replies, Teacher(), judge=fair_judge())
    for _ in range(2):
        run_id = cli("ask", QUESTION, "--trigger", "never", "--json").json["run_id"]
        TraceStore(home / "traces").note(run_id, {"grade": MATCH})
    return script


def grades(folder):
    return {run.answer: (run.correct, run.graded_by) for run in TraceStore(folder).summaries()}


def test_they_teach_and_calibrate_by_their_new_grades(script, cli, home):
    report = cli(*LEARN, "--json").json
    assert (report["runs"]["right"], report["runs"]["wrong"]) == (1, 1)
    assert (report["calibration"]["answer"]["wrong"], len(own(cli, "answer"))) == (1, 1)
    assert grades(home / "traces") == {"1874": (True, "equality"), "1874 or 1911": (False, "judge")}
    again = cli(*LEARN, "--json").json
    assert (again["learned"], again["usage"]["model_calls"]) == ({}, 0)


def test_calibrate_reads_them_as_they_are(script, cli):
    found = cli("calibrate", "--json").json["answer"]
    assert (found["n"], found["wrong"], script.bodies["judge"]) == (2, 0, [])


def test_an_outage_of_the_judge_leaves_them_for_the_next_job(script, cli, home):
    script.replies["judge"] = [refusal(401, "no")]
    report = cli(*LEARN, "--json").json
    assert (report["runs"]["unscored"], report["learned"]) == (1, {})
    assert grades(home / "traces")["1874 or 1911"] == (True, "match")
    script.replies["judge"] = fair_judge()
    assert cli(*LEARN, "--json").json["runs"]["wrong"] == 1
    assert len(own(cli, "answer")) == len(own(cli, "experience")) == 1


def test_another_folder_is_not_written_to_and_feedback_on_its_runs_stands(script, cli, home):
    elsewhere = (home / "traces").rename(home.parent / "elsewhere")
    assert cli(*LEARN, elsewhere, "--json").json["runs"]["wrong"] == 1
    assert set(grades(elsewhere).values()) == {(True, "match")}
    (blamed,) = own(cli, "answer")[0]["sources"]
    cli("feedback", blamed["run_id"], "--good")
    assert cli(*LEARN, elsewhere, "--json").json["runs"]["wrong"] == 0
    assert grades(home / "traces")["1874 or 1911"] == (True, "feedback")
