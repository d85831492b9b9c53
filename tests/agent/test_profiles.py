"""A model's size and server choose its defaults, and the user can choose otherwise."""

import pytest

from expseek import Settings
from expseek.run import assemble
from tests.support.native import lookup
from tests.support.runs import QUESTION, RIGHT, SEARCH, ask
from tests.support.scripted import advice, answer, call, completion, prompt_of

DOUBT_ANSWERS = {"trigger": "always", "guide_steps": "answer"}
MARKS = completion("in 1874", tokens=[("in 1874", 0.1)], k=2)


@pytest.mark.parametrize(
    ("model", "size", "defaults"),
    [
        ("local:HuggingFaceTB/SmolLM2-1.7B-Instruct", "tiny", (0, 500, 256, False)),
        ("local:HuggingFaceTB/SmolLM2-135M-Instruct", "tiny", (0, 500, 256, False)),
        ("local:Qwen/Qwen3-4B-GGUF", "small", (0.2, 1000, 2048, True)),
        ("local:Qwen/Qwen3-32B-GGUF", "large", (0.2, 8000, 2048, True)),
        ("llama3.2:1b", "tiny", (0, 500, 2048, False)),
        ("Qwen/Qwen3-4B", "small", (0.2, 8000, 2048, True)),
        ("Qwen/Qwen3-30B-A3B", "large", (0.2, 8000, 2048, True)),
        ("Qwen/Qwen2.5-7B-Instruct-1M", "large", (0.2, 8000, 2048, True)),
        ("gpt-4.1-mini", "large", (0.2, 8000, 2048, True)),
    ],
)
def test_defaults_follow_the_size_in_a_name(model, size, defaults):
    agent = assemble(Settings(model=model))
    policy, limit = agent.policy, agent.tools.observation_chars
    assert agent.models.agent.profile.size == size
    assert (policy.temperature, limit, policy.step_tokens, policy.is_briefed) == defaults
    given = assemble(Settings(model=model, max_tokens=900, briefing=True)).policy
    assert (given.step_tokens, given.is_briefed) == (900, True)


@pytest.mark.parametrize(
    ("parameters", "given", "has_examples"),
    [(1.7e9, "auto", True), (32e9, "auto", False), (1.7e9, "large", False), (32e9, "small", True)],
)
def test_a_server_tells_the_size_unless_the_user_does(scripted, parameters, given, has_examples):
    script = scripted([SEARCH, RIGHT], card={"id": "agent", "meta": {"n_params": parameters}})
    assert ask(model_size=given)["answer"] == "1874"
    assert (len(script.bodies["agent"][0]["messages"]) > 2) is has_examples


def test_any_model_can_be_given_the_second_reading(scripted):
    script = scripted([SEARCH, answer("1911"), RIGHT], [MARKS])
    result = ask("When was it first lit?", guidance="second-reading", **DOUBT_ANSWERS)
    assert (result["steps"][1]["reading"]["words"], result["answer"]) == ("in 1874", "1874")
    assert "<answer>1911</answer>" in script.prompts("agent")[-1]


def test_a_tiny_guide_can_be_told_to_write(scripted):
    scripted([SEARCH, answer("1911"), RIGHT], [advice("Look at the first date.")])
    result = ask(guide_size="tiny", guidance="written", **DOUBT_ANSWERS)
    assert result["steps"][1]["guidance"]["text"] == "Look at the first date."


def test_the_papers_guide_is_asked_the_same_whatever_its_size(scripted):
    asked = []
    for size in ("tiny", "small", "large"):
        script = scripted([SEARCH, answer("1911"), RIGHT], ["<topics>1, 2, 3</topics>", advice()])
        ask(method="paper", model_size=size, guide_size=size, **DOUBT_ANSWERS)
        asked.append([(prompt_of(body), body["max_tokens"]) for body in script.bodies["guide"]])
        assert script.bodies["agent"][0]["temperature"] == 1
        assert assemble(Settings(method="paper", model_size=size)).policy.is_briefed
    assert len(asked[0]) == 2
    assert asked[0] == asked[1] == asked[2]


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("It was first lit in 1874.", "in 1874"),
        ("1911, not in 1874", None),
        ("Not lit in 1874", None),
    ],
)
def test_an_answer_is_cut_to_a_proposal_only_if_it_says_nothing_else(scripted, said, kept):
    scripted([SEARCH, answer("1911"), answer(said)], [MARKS])
    sizes = {"model_size": "tiny", "guide_size": "tiny"}
    assert ask("When was it first lit?", **sizes, **DOUBT_ANSWERS)["answer"] == (kept or said)


def test_a_small_model_is_coached_with_any_tool_and_shown_no_other(scripted):
    script = scripted([call("lookup", query="lit"), RIGHT])
    ask(tools=[lookup], model_size="small")
    prompt = script.prompts("agent")[-1]
    assert prompt.endswith(f"if you can: {QUESTION}")
    assert ("<answer>steel</answer>" in prompt, '"search"' in prompt) == (True, False)
