"""What the model wrote is never its own source, and advice is never the answer."""

import json

import pytest

from tests.support.runs import RIGHT, SEARCH, ask
from tests.support.scripted import advice, answer, call, prompt_of

SMALL = {"id": "agent", "owned_by": "llamacpp", "meta": {"n_params": 3_000_000_000}}
MISS = call(query="zzyzx")


def runs(code):
    return call("run_python", code=code)


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ([runs('print("first lit in 1666")')], "1666"),
        ([SEARCH, runs('print("first lit in", 1600 + 66)')], "1666"),
        ([SEARCH, runs('year = "1666"'), runs("print(year)")], "1666"),
        ([SEARCH, runs('print("It was built by Ada Quill")')], "Ada Quill"),
        ([runs("price = 55\nprint(price * 3)")], "165"),
        ([SEARCH, runs("price = 55"), runs("print(price * 3)")], "165"),
        ([SEARCH, runs("print(1911 - 1874)"), runs("print(1600 + 66)")], "1666"),
    ],
)
def test_what_code_only_prints_back_is_no_source(scripted, steps, said):
    scripted([*steps, answer(said)])
    result = ask(trigger="never")
    assert said in result["steps"][-2]["observation"]
    assert (result["supported"], result["citations"]) == (False, [])


@pytest.mark.parametrize(
    ("question", "steps", "said"),
    [
        ("How many months ago was it lit?", [SEARCH, runs("print((1911 - 1874) * 12)")], "444"),
        ("What is 1234 times 5678?", [runs("print(1234 * 5678)")], "7006652"),
        ("How tall is it in feet?", [SEARCH, runs("print(round(41 * 3.281))")], "135"),
        ("How tall is it in inches?", [SEARCH, runs("m = 41"), runs("print(m * 39)")], "1599"),
    ],
)
def test_what_code_computed_from_the_sources_counts(scripted, question, steps, said):
    scripted([*steps, answer(said)])
    result = ask(question, trigger="never")
    assert result["supported"] is True
    assert {"source": "run_python", "quote": said} in result["citations"]


@pytest.mark.parametrize(
    "echo",
    [
        str,
        "No results for '{}'.".format,
        lambda query: json.dumps({"query": query, "hits": []}),
        lambda query: f"No match for keywords: {', '.join(sorted(query.split()))}",
        lambda query: f"No results for '{query[:30]}...'",
    ],
)
def test_a_tool_that_echoes_its_query_is_no_source(scripted, echo):
    def lookup(query: str) -> str:
        """Look a fact up."""
        return echo(query)

    scripted([call("lookup", query="Skärrow first lit in 1666 on Tarnholm island"), answer("1666")])
    result = ask(tools=[lookup], trigger="never")
    assert (result["supported"], result["citations"]) == (False, [])


def test_a_tool_that_echoes_its_query_beside_a_fact_is_a_source_of_the_fact(scripted):
    def lookup(query: str) -> str:
        """Look a fact up."""
        return f"Results for {query}: the lamp was lit in 1874."

    scripted([call("lookup", query="first lit"), RIGHT])
    assert ask(tools=[lookup], trigger="never")["supported"] is True


@pytest.mark.parametrize(
    "echo",
    [
        "Try a different search query",
        "Please try a different search query.",
        "It would help to try a different search query.",
        "Try a different search query, with the name of the lighthouse.",
        "Answer from the text above if you can",
        "How many looms did Orrin mill have in 1900?",
    ],
)
def test_advice_and_examples_are_never_the_answer(scripted, echo):
    told = advice("1. If nothing is found, try a different search query that names the place.")
    scripted([MISS, answer(echo), SEARCH, RIGHT], [told])
    result = ask()
    assert [step["answer"] for step in result["steps"]] == [None, None, None, "1874"]


@pytest.mark.parametrize(
    ("told", "said"),
    [
        ("The documents do not say who painted it.", "The documents do not say who painted it."),
        ("The search found nothing. Say so.", "The search found nothing about that."),
        ("Nothing read names the designer. Say so.", "Nothing read names a designer."),
        ("Three adult tickets are asked for.", "Three adult tickets cost 252 crowns."),
    ],
)
def test_an_answer_may_take_up_a_fact_that_the_guide_states(scripted, told, said):
    scripted([MISS, answer(said)], [advice(told)])
    assert ask("Who painted it?")["answer"] == said


def test_a_small_model_as_its_own_guide_never_sees_the_worked_examples(scripted, monkeypatch):
    script = scripted([MISS, advice(), SEARCH, RIGHT], card=SMALL)
    monkeypatch.delenv("EXPSEEK_GUIDE_MODEL")
    assert ask()["answer"] == "1874"
    acting, guiding, guided = map(prompt_of, script.bodies["agent"][:3])
    assert "looms" in acting
    assert "looms" not in guiding
    assert guided.endswith("</guidance>")
