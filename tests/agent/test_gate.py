import pytest

from expseek import Settings
from expseek.knowledge import Calibration, KnowledgeBase
from tests.support.runs import RIGHT, SEARCH, ask, by_turn, triggers
from tests.support.scripted import CALM, UNSURE, answer, call, refusal

BANDS = "process=0.5:1,answer=0.5:1"


def calibrate(**fields):
    band = {"model": "agent", "top_logprobs": 20, "kind": "answer", "signal": "peaks"}
    band |= {"usable": True, "lower": 0.1, "upper": 0.2, "method": "default", "report": {}}
    KnowledgeBase(Settings()).commit("calibrate", put=[Calibration(**band | fields)])


def test_a_calm_run_costs_one_call_a_step(scripted):
    script = scripted([SEARCH, RIGHT])
    result = ask(band=BANDS)
    assert [step["entropy"] for step in result["steps"]] == pytest.approx([CALM] * 2, abs=1e-5)
    assert triggers(result) == [("band", False), ("band", False)]
    assert result["usage"] == {"model_calls": 2, "input_tokens": 200, "output_tokens": 20}
    assert (result["answer"], result["stop_reason"]) == ("1874", "answer")
    assert result["citations"][0]["source"] == "lighthouse.md"
    assert "first lit in 1874" in result["citations"][0]["quote"]
    assert script.bodies["guide"] == []


def test_each_kind_of_step_has_its_own_band(scripted):
    scripted([(SEARCH, 0.7), (RIGHT, 0.7)])
    result = ask(band="process=0.8:0.9,answer=0.1:0.2")
    assert triggers(result) == [("band", False), ("band", True), ("cooldown", False)]


def test_cooldown_lasts_one_step(scripted):
    looks = [(call(query=word), UNSURE) for word in ("ferry", "terns", "lighthouse")]
    scripted([*looks, (RIGHT, UNSURE)])
    assert triggers(ask(band=BANDS)) == [("band", True), ("cooldown", False)] * 2


def test_draws_inside_the_band_follow_the_seed(scripted):
    scripted(by_turn((SEARCH, 0.75), RIGHT))
    gates = [ask(band=BANDS, seed=seed)["steps"][0]["gate"] for seed in [*range(12), 0]]
    assert gates[0] == gates[-1]
    assert [gate["probability"] for gate in gates] == pytest.approx([0.5] * 13, abs=1e-4)
    assert {gate["fired"] for gate in gates} == {True, False}


def test_a_given_band_is_the_only_trigger(scripted):
    scripted([call(query="zzzz"), answer("1066")])
    assert triggers(ask(band=BANDS)) == [("band", False), ("band", False)]


@pytest.mark.parametrize(
    ("steps", "sign"),
    [
        ([SEARCH, call(query=["skarrow point  lighthouse first lit"])], "repeated"),
        ([call(query="zzzz")], "empty"),
        ([call("visit", url="missing.md")], "failed"),
        ([SEARCH, answer("It was lit in 1066.")], "unsupported"),
        ([RIGHT], "unsupported"),
    ],
)
def test_signs_of_trouble_bring_guidance_without_a_band(scripted, steps, sign):
    scripted([*steps, RIGHT])
    *before, troubled = ask()["steps"][: len(steps)]
    assert not any(step["gate"]["fired"] for step in before)
    assert troubled["gate"]["trigger"] == "trouble"
    assert sign in troubled["gate"]["reason"]
    assert troubled["guidance"]["text"] == "Check the date in the source."


def test_earlier_runs_give_that_model_a_provisional_band(scripted):
    levels = iter([0.1 + 0.01 * number for number in range(10)] + [1.0, 1.0])
    scripted(
        lambda body: (
            by_turn(SEARCH, RIGHT)(body),
            next(levels, 1.0) if len(body["messages"]) == 2 else CALM,
        ),
        other=by_turn((SEARCH, 1.0), RIGHT),
    )
    assert all(triggers(ask())[0] == ("trouble", False) for _ in range(10))
    assert triggers(ask())[0] == ("provisional", True)
    assert triggers(ask(model="other"))[0] == ("trouble", False)
    assert triggers(ask(top_logprobs=5))[0] == ("trouble", False)


def test_a_stored_band_serves_only_its_model_and_k(scripted):
    steps = by_turn(SEARCH, (RIGHT, 0.3))
    scripted(steps, other=steps)
    calibrate()
    assert triggers(ask())[1] == ("calibrated", True)
    assert triggers(ask(model="other"))[1] == ("trouble", False)
    assert triggers(ask(top_logprobs=5))[1] == ("trouble", False)


def test_a_signal_found_too_weak_gets_no_provisional_band_either(scripted):
    scripted(by_turn(SEARCH, RIGHT))
    calibrate(usable=False, lower=None, upper=None)
    results = [ask() for _ in range(11)]
    assert [trigger for trigger, _ in triggers(results[-1])] == ["provisional", "trouble"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"trigger": "never"}, [("never", False)] * 2),
        ({"trigger": "always"}, [("always", True), ("cooldown", False)]),
        ({"guide_steps": "process"}, [("band", True), ("off", False)]),
        ({"guide_steps": "answer"}, [("off", False), ("band", True), ("cooldown", False)]),
    ],
)
def test_ablations(scripted, settings, expected):
    scripted([(SEARCH, UNSURE), (RIGHT, UNSURE)])
    assert triggers(ask(band=BANDS, **settings)) == expected


def test_a_judge_can_be_the_trigger(scripted):
    scripted([SEARCH, RIGHT], judge=["NO", "Yes, it may be."])
    result = ask(trigger="judge", judge_model="judge")
    assert triggers(result) == [("judge", False), ("judge", True), ("cooldown", False)]


def test_a_failing_judge_leaves_the_signs_of_trouble_in_charge(scripted):
    scripted([SEARCH, RIGHT], judge=[refusal(401, "no")])
    result = ask(trigger="judge", judge_model="judge")
    assert triggers(result) == [("trouble", False)] * 2
    assert "no verdict" in result["steps"][0]["notes"][0]


def test_an_answer_that_stood_after_guidance_is_not_doubted_again(scripted):
    scripted([SEARCH, answer("1066"), call(query="lighthouse"), answer("1066.")])
    assert triggers(ask())[-1] == ("confirmed", False)
