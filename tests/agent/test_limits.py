import pytest

from tests.support.runs import RIGHT, SEARCH, ask
from tests.support.scripted import answer, call, prompt_of


@pytest.mark.parametrize(
    ("limit", "reason", "calls"),
    [({"max_run_tokens": 300}, "token_limit", 4), ({"max_run_seconds": 1e-6}, "time_limit", 2)],
)
def test_at_a_limit_the_agent_gets_one_answer_attempt(scripted, limit, reason, calls):
    numbers = iter(range(99))
    script = scripted(
        lambda body: RIGHT if "best answer" in prompt_of(body) else call(query=f"{next(numbers)}")
    )
    result = ask(trigger="never", **limit)
    assert (result["answer"], result["stop_reason"]) == ("1874", reason)
    assert len(script.bodies["agent"]) <= calls


def test_at_a_limit_an_answer_in_hand_stands_and_nothing_more_is_paid(scripted):
    script = scripted([answer("1911"), SEARCH, RIGHT])
    result = ask(trigger="always", max_run_tokens=200)
    assert (result["answer"], result["stop_reason"]) == ("1911", "token_limit")
    assert len(script.bodies["agent"]) == 1


def test_past_a_limit_no_guidance_is_written(scripted):
    script = scripted([SEARCH, RIGHT])
    assert ask(trigger="always", max_run_tokens=100)["steps"][0]["gate"]["trigger"] == "budget"
    assert not script.bodies["guide"]
