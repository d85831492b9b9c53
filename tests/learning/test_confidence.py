"""Confidence, abstaining, and learning how much to guide."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from expseek import Settings, give_feedback
from expseek.evaluation.metrics import reliability
from expseek.knowledge import KnowledgeBase
from expseek.learning.calibration.statistics import fit_weights
from tests.support.runs import QUESTION, ask
from tests.support.school import Teacher, numbered_facts, pupil, task_number, write_tasks
from tests.support.scripted import answer, call, prompt_of


def agent(*, after_guidance):
    """Wrong and unsure on every third question. `after_guidance` maps being right to an answer."""

    def reply(body):
        if len(body["messages"]) == 2:
            return call(query="lighthouse lit lamp")
        number = task_number(prompt_of(body))
        if len(body["messages"]) > 4:
            return answer(after_guidance(bool(number % 3)))
        return (answer("1874"), 0.1 + number / 500) if number % 3 else (answer("1911"), 0.9)

    return reply


def learn(scripted, cli, after_guidance):
    scripted(agent(after_guidance=after_guidance), Teacher())
    tasks = write_tasks(numbered_facts(24))
    return cli("learn", tasks, "--rollouts", 1, "--only", "banks", "--json").json["calibration"]


def test_confidence_is_learned_and_can_withhold_an_answer(scripted, cli):
    fitted = learn(scripted, cli, lambda was_right: "1874" if was_right else "1911")
    assert fitted["confidence"]["auroc"] > 0.9
    sure, unsure = (
        ask(f"When was the lighthouse first lit? ({n})", min_confidence=0.6) for n in (31, 30)
    )
    assert sure["confidence"] > 0.6 > unsure["confidence"]
    assert (sure["answer"], sure["withheld"]) == ("1874", None)
    assert (unsure["answer"], unsure["withheld"]) == ("I don't know.", "1911")
    assert (unsure["stop_reason"], unsure["citations"]) == ("low_confidence", [])

    figures = cli("eval", "tasks.jsonl", "--limit", 6, "--arms", "none", "--json").json["arms"]
    stated = figures["none"]["confidence"]
    assert (stated["n"], stated["auroc"]) == (6, 1)
    assert stated["coverage"][0]["accuracy"] == pytest.approx(4 / 6)
    assert stated["coverage"][-1]["accuracy"] == 1


def test_calibrate_finds_what_learn_found(scripted, cli):
    scripted(pupil(), Teacher())
    learned = cli("learn", write_tasks(numbered_facts(20)), "--only", "banks", "--json").json
    again = cli("calibrate", "--json").json
    assert {kind: again[kind] for kind in learned["calibration"]} == learned["calibration"]
    assert (again["process"]["n"], again["answer"]["n"]) == (100, 120)


def test_min_confidence_without_a_calibration_is_refused_before_any_call(scripted, cli):
    script = scripted([])
    done = cli("ask", QUESTION, "--min-confidence", 0.5)
    assert (done.code, script.bodies["agent"]) == (2, [])
    assert "expseek calibrate" in done.err


def test_guidance_that_only_fixes_goes_to_the_unsure_answers(scripted, cli):
    fitted = learn(scripted, cli, lambda was_right: "1874")["answer"]
    assert fitted["guidance"] == {"n": 24, "fixed": 8, "broken": 0}
    assert fitted["recall"] == 1
    assert fitted["share"] < 0.6
    assert ask("When was the lighthouse first lit? (30)")["answer"] == "1874"


def test_guidance_that_was_seen_to_break_answers_is_not_given_to_them(scripted, cli):
    fitted = learn(scripted, cli, lambda was_right: "1958")["answer"]
    assert fitted["guidance"] == {"n": 24, "fixed": 0, "broken": 16}
    result = ask("When was the lighthouse first lit? (31)")
    assert [step["answer"] for step in result["steps"]] == [None, "1874"]


def test_a_confidence_is_shown_only_on_the_work_that_it_was_fitted_on(scripted, cli, tmp_path):
    def lookup(query: str) -> str:
        """Look a fact up."""
        return "It was lit in 1874."

    learn(scripted, cli, lambda was_right: "1874" if was_right else "1911")
    question = "When was the lighthouse first lit? (31)"
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "lamp.md").write_text("The lighthouse lamp was lit in 1874.")
    assert ask(question)["confidence"] is not None
    for elsewhere in ({"docs": "other"}, {"tools": [lookup]}):
        result = ask(question, **elsewhere)
        assert (result["answer"], result["confidence"]) == ("1874", None)
    (tmp_path / "link").symlink_to(Settings().docs)
    assert ask(question, docs="link")["confidence"] is not None
    (tmp_path / "link").unlink()
    (tmp_path / "link").symlink_to("other")
    assert ask(question, docs="link")["confidence"] is None
    refused = cli("ask", question, "--docs", "other", "--min-confidence", 0.5)
    assert (refused.code, "these documents or tools" in refused.err) == (2, True)


def test_the_weights_are_those_of_a_ridge_logistic_regression():
    random = np.random.default_rng(0)
    columns = random.normal(size=(400, 3))
    columns = (columns - columns.mean(axis=0)) / columns.std(axis=0)
    outcomes = columns @ [1, -2, 0] + random.logistic(size=400) > 0
    oracle = LogisticRegression(C=0.5).fit(columns, outcomes)
    with_constant = np.column_stack([columns * 10, np.ones(400)])
    expected = [*oracle.intercept_, *oracle.coef_[0] / 10, 0]
    assert fit_weights(with_constant, outcomes) == pytest.approx(expected, abs=0.002)


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), min_size=1, max_size=30))
def test_reliability_accounts_for_every_answer(answers):
    figures = reliability(answers)
    stated, right = zip(*answers, strict=True)
    assert sum(each["n"] for each in figures["bins"]) == len(answers)
    assert figures["calibration_error"] >= abs(np.mean(stated) - np.mean(right)) - 1e-9
    assert figures["coverage"][0]["coverage"] == 1
    if len(set(right)) == 2:
        assert figures["auroc"] == pytest.approx(roc_auc_score(right, stated))


def test_a_confidence_survives_a_pack_and_a_withheld_answer_is_no_failure(scripted, cli):
    learn(scripted, cli, lambda was_right: "1874" if was_right else "1911")
    assert cli("kb", "export", "pack").code == cli("kb", "import", "pack", "--home", "b").code == 0
    held = ask("When was the lighthouse first lit? (31)", home="b", min_confidence=1)
    assert held["withheld"] == "1874"
    assert give_feedback(held["run_id"], good=True, settings=Settings(home="b"))["gold"] == ["1874"]
    assert cli("ask", QUESTION, "--min-confidence", 0.5, "--top-logprobs", 5).code == 2

    arguments = ("--limit", 6, "--arms", "none", "--min-confidence", 0.6, "--json")
    figures = cli("eval", "tasks.jsonl", *arguments).json["arms"]["none"]
    assert figures["withheld"] == pytest.approx(2 / 6)
    assert (figures["confidence"]["n"], figures["confidence"]["auroc"]) == (6, 1)


def test_bands_are_shipped_for_their_own_model_only_and_no_confidence_is():
    fresh = KnowledgeBase(Settings()).snapshot()
    model = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
    assert fresh.calibration(model, 20, "answer").usable
    assert fresh.calibration(model, 20, "confidence") is None
    assert fresh.calibration(model, 5, "answer") is fresh.calibration("b", 20, "answer") is None
    assert fresh.calibrations() == []
