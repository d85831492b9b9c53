import pytest

from expseek import Settings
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


@pytest.mark.parametrize(
    ("model", "defaults"),
    [
        ("local:HuggingFaceTB/SmolLM2-1.7B-Instruct", (0, 500, 256)),
        ("local:HuggingFaceTB/SmolLM2-135M-Instruct", (0, 500, 256)),
        ("local:Qwen/Qwen3-4B-GGUF", (0.2, 1000, 2048)),
        ("local:Qwen/Qwen3-32B-GGUF", (0.2, 1000, 2048)),
        ("hosted-1b", (0.2, 8000, 2048)),
    ],
)
def test_a_tiny_embedded_model_is_greedy_reads_little_and_is_cut_off_early(model, defaults):
    settings = Settings(model=model)
    assert (
        settings.sampling_temperature,
        settings.observation_limit,
        settings.step_tokens,
    ) == defaults
    assert settings.changed(max_tokens=900).step_tokens == 900
    assert settings.uses_briefing is (settings.step_tokens > 256)
    assert settings.changed(briefing=True).uses_briefing
