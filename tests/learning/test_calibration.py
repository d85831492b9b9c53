from pathlib import Path

import numpy as np
import pytest

from expseek import Settings
from expseek.knowledge import KnowledgeBase
from expseek.learning.calibration.fitting import calibrate, cross_validated
from expseek.learning.calibration.reporting import summary
from expseek.models.entropy import SIGNALS
from expseek.records import blank_run, new_step
from expseek.traces import TraceStore, new_run_id
from tests.support.runs import QUESTION, RIGHT, SEARCH
from tests.support.scripted import UNSURE

AGENT = ("--model", "agent")
GUIDANCE = {"text": "Look again.", "topics": [], "lessons": []}


def step(index, entropy, answer=None, k=20, **fields):
    signals = dict.fromkeys(SIGNALS, entropy)
    return new_step(
        index, answer=answer, entropy=entropy, signals=signals, top_logprobs=k, **fields
    )


def run(question, correct, steps, model="agent"):
    return {
        "run_id": new_run_id(),
        "run": blank_run(f"Question {question}?", model=model),
        "steps": steps,
        "grade": {"correct": correct, "by": "match", "gold": ["x"], "reason": ""},
    }


def runs(count=90, gap=0.3, seed=0, k=20, model="agent", rollouts=1):
    """A third of the questions fail, with answer entropy `gap` higher. Process entropy is flat."""
    random = np.random.default_rng(seed)
    made = []
    for question in range(count):
        wrong, level = question % 3 == 0, random.normal(0.4, 0.07)
        for _ in range(rollouts):
            entropy = level + random.normal(0, 0.07) + gap * wrong
            steps = [step(0, 0.3, k=k), step(1, entropy, "x", k=k)]
            made.append(run(question, not wrong, steps, model))
    return made


def saved(traces, folder="runs"):
    for trace in traces:
        TraceStore(Path(folder)).save(trace)
    return folder


def stored(kind, model="agent"):
    return KnowledgeBase(Settings()).snapshot().calibration(model, 20, kind)


def pick(document, *names):
    return [document[name] for name in names]


@pytest.fixture
def recorded(shared_data):
    return sorted((shared_data / "recorded-rollouts").glob("*.jsonl"))


def test_the_papers_fit_gives_the_known_answers(cli, recorded):
    found = cli("calibrate", *recorded, "--method", "paper", "--json").json
    process, answer = pick(found, "process", "answer")
    assert pick(answer, "n", "wrong", "signal", "usable") == [90, 26, "mean", True]
    assert pick(answer, "auroc", "ks", "slope", "intercept", "threshold") == pytest.approx(
        [0.6172, 0.2656, 4.509, -2.094, 0.4643], abs=5e-4
    )
    assert pick(answer, "lower", "upper") == pytest.approx([0.36, 0.89], rel=0.1)
    assert pick(process, "n", "wrong", "auroc") == pytest.approx([125, 41, 0.5621], abs=1e-4)
    assert not process["usable"]


def test_the_default_on_the_recorded_runs(cli, recorded):
    outcome = cli("calibrate", *recorded, "--json", "--plot", "bands.png")
    process, answer = pick(outcome.json, "process", "answer")
    assert pick(answer, "signal", "usable") == ["peaks", True]
    assert answer["auroc"] == pytest.approx(0.7194, abs=1e-4)
    assert answer["recall"] >= 0.6 and answer["false_alarms"] <= 0.4
    assert pick(process, "usable", "verdict", "lower") == [False, "weak", None]
    assert "will not be applied" in outcome.err
    assert Path("bands.png").read_bytes().startswith(b"\x89PNG")


def test_test_takes_several_paths(cli, recorded):
    found = cli("calibrate", *recorded[:2], "--test", *recorded[1:], "--seed", 1, "--json")
    assert (found.json["answer"]["n"], found.json["answer"]["test"]["n"]) == (60, 60)
    assert "has seen 30 --test runs" in found.err


def test_ask_uses_the_band_for_its_model_only(cli, scripted, home):
    replies = [(SEARCH, UNSURE), (RIGHT, UNSURE)]
    scripted(replies, other=replies)
    saved(runs(), home / "traces")
    report = cli("calibrate").out
    assert "30 wrong of 90" in report and "too weak" in report and "Stored as revision 1" in report
    steps = cli("ask", QUESTION, "--json").json["steps"]
    assert [each["gate"]["trigger"] for each in steps[:2]] == ["trouble", "calibrated"]
    assert steps[1]["gate"]["fired"]
    steps = cli("ask", QUESTION, "--model", "other", "--json").json["steps"]
    assert [each["gate"]["trigger"] for each in steps] == ["trouble", "trouble"]


@pytest.mark.parametrize(("gap", "recall", "false_alarms"), [(0.1, 0.73, 0.35), (2, 1, 0)])
def test_the_figures_hold_on_other_runs(gap, recall, false_alarms):
    _, answer, _ = calibrate(
        runs(600, gap), Settings(), cross_validated(), test=runs(600, gap, seed=1)
    )
    for figures in (answer.report, answer.report["test"]):
        assert pick(figures, "recall", "false_alarms") == pytest.approx(
            [recall, false_alarms], abs=0.08
        )
    assert "answer steps: 200 wrong of 600" in summary(answer)


def test_a_clearly_better_signal_is_chosen():
    traces = runs(gap=0)
    for trace in traces:
        trace["steps"][1]["signals"]["thought"] += not trace["grade"]["correct"]
    _, answer, _ = calibrate(traces, Settings(), cross_validated())
    assert (answer.signal, answer.usable, answer.report["auroc"]) == ("thought", True, 1)


def test_noise_is_rarely_accepted_and_not_flattered():
    reports = []
    for seed in range(100):
        others = [runs(30, 0, [seed, number], rollouts=3) for number in range(len(SIGNALS))]
        for alike in zip(*others, strict=True):
            values = [trace["steps"][1]["entropy"] for trace in alike]
            alike[0]["steps"][1]["signals"] = dict(zip(SIGNALS, values, strict=True))
            alike[0]["steps"][0]["entropy"] = None
        reports.append(calibrate(others[0], Settings(), cross_validated())[1].report)
    accepted = sum(report["verdict"] == "usable" for report in reports)
    mean_auroc = np.mean([report["auroc"] for report in reports])
    print(f"accepted {accepted} of {len(reports)}, mean AUROC {mean_auroc:.3f}")
    assert accepted <= 10 and mean_auroc == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("share", [0.05, 0.5, 0.9])
def test_a_share_of_steps_can_be_asked_for(cli, share):
    folder = saved(runs())
    found = cli("calibrate", folder, "--test", folder, "--share", share, "--json").json
    assert found["answer"]["test"]["share"] == pytest.approx(share, abs=0.001)


@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize(
    ("traces", "reason"),
    [
        (runs(9), "too few steps"),
        (runs()[::3], "all steps are wrong"),
        (runs()[1::3], "all steps are right"),
        (runs(6, rollouts=5), "too few wrong steps"),
        ([run(1, None, [step(0, 0.3, "x")])], "no graded step"),
    ],
)
def test_too_little_data_stores_nothing(cli, traces, reason, method):
    found = cli("calibrate", saved(traces), "--method", method, "--json").json
    assert pick(found["answer"], "usable", "auroc", "lower") == [False, None, None]
    assert reason in found["answer"]["reason"]
    assert KnowledgeBase(Settings()).snapshot().revision == 0


def test_only_enough_data_replaces_a_band(cli):
    cli("calibrate", saved(runs()))
    good = stored("answer")
    few = cli("calibrate", saved(runs(9), "few"), "--plot", "few.svg")
    assert "too little data to tell" in few.out and Path("few.svg").exists()
    assert good.usable and stored("answer") == good
    cli("calibrate", saved(runs(gap=-0.1), "reversed"))
    assert not stored("answer").usable


def test_which_steps_count_and_how_they_are_labelled():
    plain = [step(0, 0.1), step(1, 0.1), step(2, 0.1, "x")]
    ungraded = run(0, True, plain)
    del ungraded["grade"]
    traces = [
        ungraded,
        run(1, None, plain),
        {**run(2, False, plain), "wrong_steps": [1, 2]},
        run(3, False, [step(0, None), step(1, 0.1, guidance=GUIDANCE), step(2, 0.1, "x")]),
        run(4, True, [step(0, 0.1, "no", guidance=GUIDANCE), step(1, 0.1), step(2, 0.1, "x")]),
    ]
    counts = [
        pick(each.report, "n", "wrong")
        for each in calibrate(traces, Settings(), cross_validated())[:2]
    ]
    assert counts == [[3, 2], [2, 1]]


def test_models_and_numbers_of_logprobs_are_never_pooled(cli):
    folder = saved(runs(30) + runs(33, k=5) + runs(36, model="other"))
    refused = cli("calibrate", folder)
    assert refused.code == 2
    assert "agent (top 5 logprobs), agent (top 20 logprobs), other (top 20" in refused.err
    for options, count in [(AGENT, 30), ((*AGENT, "--top-logprobs", 5), 33)]:
        assert cli("calibrate", folder, *options, "--json").json["answer"]["n"] == count
    assert stored("answer", "other") is None
    elsewhere = saved(runs(3, model="other"), "other")
    assert "no graded steps" in cli("calibrate", folder, *AGENT, "--test", elsewhere).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "no graded runs in"),
        (("runs", "--share", "25"), "such as 0.25"),
        (("runs", "--share", "nan"), "such as 0.25"),
        (("runs", "--share", "0.2", "--method", "paper"), "drop --share"),
        (("runs", "--plot", "gone/a.png"), "cannot write the plot"),
    ],
)
def test_bad_input(cli, arguments, message):
    saved(runs(3))
    outcome = cli("calibrate", *arguments)
    assert outcome.code == 2 and message in outcome.err


def test_a_few_inconclusive_runs_leave_a_band_and_many_remove_it(cli):
    cli("calibrate", saved(runs(120, gap=0.08), "first"), *AGENT)
    band = stored("answer")
    assert band.usable

    few = cli("calibrate", saved(runs(21, gap=0), "few"), *AGENT, "--json")
    assert few.json["answer"]["verdict"] == "weak"
    assert stored("answer") == band and "The answer band in force stays" in few.err

    cli("calibrate", saved(runs(90, gap=-0.05), "many"), *AGENT)
    assert not stored("answer").usable


def test_learning_from_the_runs_of_two_models_reports_both(cli, scripted):
    scripted([RIGHT])
    made = [*runs(3, model="one"), *runs(6, model="other")]
    folder = saved([each | {"grade": each["grade"] | {"by": "recorded"}} for each in made])
    command = ("learn", "--from-traces", folder, "--only", "banks")
    fits = cli(*command, "--json").json["calibration_by_model"]
    assert {model: each["answer"]["n"] for model, each in fits.items()} == {"one": 3, "other": 6}
    assert "other, answer steps: 2 wrong of 6" in cli(*command).out


def test_a_diff_shows_a_band_in_words(cli):
    cli("calibrate", saved(runs()), *AGENT)
    shown = cli("kb", "diff", 0, 1).out
    assert "+ verdict: usable" in shown and "{" not in shown
