"""Citations, the answer that stands, and a tiny guide's second reading."""

import pytest

from expseek.guidance.second_reading import span_grammar
from tests.support.native import guided_agent, looks, says
from tests.support.runs import INPUT, QUESTION, RIGHT, SEARCH, ask
from tests.support.scripted import UNSURE, answer, call, completion, prompt_of

DOUBT_ANSWERS = {"trigger": "always", "guide_steps": "answer"}
TINY = {"id": "guide", "owned_by": "llamacpp", "meta": {"n_params": 1_700_000_000}}
SENTENCE = "It was first lit in 1874, after three grain ships"


def marks(words):
    return completion(words, tokens=[(words, 0.1)], k=2)


def test_a_quote_is_a_sentence_that_the_run_read(scripted):
    scripted([SEARCH, RIGHT])
    result = ask()
    (citation,) = result["citations"]
    assert citation["quote"].startswith(SENTENCE)
    assert citation["quote"] in result["steps"][0]["observation"]
    assert (citation["source"], result["supported"]) == ("lighthouse.md", True)
    assert (result["confidence"], result["usage"]["model_calls"]) == (None, 2)


@pytest.mark.parametrize("query", ["zzyzx", "lighthouse first lit"])
@pytest.mark.parametrize("address", ["https://lighthouse.example/lit", "www.lighthouse.example"])
def test_an_address_that_was_never_seen_is_no_source(scripted, cli, query, address):
    scripted([call(query=query), answer(f"1874, see {address}.")])
    result = ask(trigger="never")
    assert (result["citations"], result["supported"]) == ([], False)
    scripted([call(query=query), answer(f"1874, see {address}.")])
    assert "unsupported" in cli("ask", QUESTION, "--trigger", "never").err


def test_an_address_that_was_read_does_not_count_against_the_answer(scripted):
    def lookup(query: str) -> str:
        """Look a fact up."""
        return "It was lit in 1874. More at https://www.lights.example/skarrow/."

    scripted([call("lookup", query="lit"), answer("1874 (https://lights.example/skarrow)")])
    assert ask(tools=[lookup], trigger="never")["supported"]


@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize(
    ("question", "before", "after"),
    [
        ("How many grain ships were lost?", "41", "3"),
        ("What do three ferry tickets cost?", "84 crowns", "252 crowns"),
        ("Where was the lens made?", "Ostby quarry", "The documents do not say"),
    ],
)
def test_a_correction_is_never_undone(scripted, question, before, after, method):
    scripted([call(query=f"{question} {before}"), answer(before), answer(after)])
    result = ask(question, method=method, **DOUBT_ANSWERS)
    assert before.split()[0] in result["steps"][0]["observation"]
    assert result["answer"] == result["messages"][-1].text == after
    assert result["answer_step"] == len(result["steps"]) - 1


def test_the_middleware_points_at_the_evidence_and_keeps_the_correction(scripted):
    script = scripted([looks("lit"), says("1874", entropy=UNSURE), says("1066")])
    result = guided_agent(script, settings=DOUBT_ANSWERS).invoke(INPUT)
    assert result["answer"] == result["messages"][-1].text == "1066"
    assert (result["supported"], result["citations"]) == (False, [])
    heard = script.bodies["agent"][2]["messages"][-1]["content"]
    assert "first lit in 1874" in heard.partition("</guidance>")[2]


def test_a_guide_is_shown_the_evidence_and_the_paper_s_is_not(scripted):
    for method, shown in [("default", True), ("paper", False)]:
        script = scripted([SEARCH, answer("1911"), RIGHT])
        steps = ask("When was the foghorn first lit?", method=method, **DOUBT_ANSWERS)["steps"]
        assert ("mentions: foghorn" in script.prompts("guide")[-1]) is shown
        assert ("quotes" in steps[1]["guidance"]) is shown


def test_a_tiny_guide_marks_words_instead_of_advising(scripted):
    script = scripted([SEARCH, answer("1911"), RIGHT], [marks("in 1874")], card=TINY)
    result = ask("When was it first lit?", **DOUBT_ANSWERS)
    (asked,) = script.bodies["guide"]
    assert SENTENCE in prompt_of(asked)
    assert "1911" not in prompt_of(asked) + asked["grammar"]
    doubted = result["steps"][1]
    assert doubted["reading"]["words"] == doubted["guidance"]["quotes"][0]["quote"] == "in 1874"
    assert doubted["guidance"]["lessons"]
    assert "1874" not in doubted["guidance"]["text"]
    assert result["answer"] == "1874"


def test_a_reading_that_agrees_costs_no_further_step(scripted):
    scripted([SEARCH, RIGHT], [marks("in 1874")], card=TINY)
    result = ask("When was it first lit?", **DOUBT_ANSWERS)
    assert (len(result["steps"]), result["usage"]["model_calls"]) == (2, 3)
    assert "same answer" in result["steps"][1]["notes"][0]


def test_words_that_are_not_in_the_sentence_are_no_reading(scripted):
    scripted([SEARCH, answer("1911"), RIGHT], [marks("in 1066")], card=TINY)
    doubted = ask("When was it first lit?", **DOUBT_ANSWERS)["steps"][1]
    assert "reading" not in doubted
    assert doubted["guidance"]["quotes"][0]["quote"].startswith(SENTENCE)


def test_a_sentence_that_adds_nothing_to_the_question_has_no_grammar():
    assert span_grammar("The lamp was lit.", "When was the lamp lit?") is None
    rules = span_grammar("Lit in 1874.", "When was it lit?").splitlines()
    assert rules[0] == "root ::= new0 | new1 | new2"
    assert 'new0 ::= "Lit" " " new1' in rules


@pytest.mark.parametrize(
    ("question", "said", "supported"),
    [
        ("How tall is it?", "31.5 metres", True),
        ("How tall is it?", "31.9 metres", False),
        ("How tall is it?", "5.31 metres", False),
        ("When was it lit?", "1874 to 1999", False),
        ("How many years after it was lit was it rebuilt?", "37 years", True),
        ("How many years after it was lit was it rebuilt?", "38 years", False),
        ("Who kept it?", "John Kennedy", False),
        ("Was it lit in 1874?", "No", None),
        ("守塔人是谁？", "王", True),
        ("守塔人是谁？", "王小红", False),
    ],
)
def test_support_needs_the_very_numbers_and_names(scripted, question, said, supported):
    def lookup(query: str) -> str:
        """Look a fact up."""
        built = "It was lit in 1874 and rebuilt in 1911, 31.5 metres tall."
        return f"{built} John Marsh kept it. 守塔人是王小明。"

    scripted([call("lookup", query="it"), answer(said)])
    assert ask(question, tools=[lookup], trigger="never")["supported"] is supported
