import re

import pytest

from expseek import Settings
from expseek.knowledge import KnowledgeBase, Triplet
from tests.support.runs import QUESTION, RIGHT, SEARCH, ask, triggers
from tests.support.scripted import advice, answer, call, completion, refusal


def fill_bank(topics, each=1, repeats=1):
    triplets = [
        Triplet(
            kind="process",
            topic=f"Topic {chr(65 + topic % 26)}{topic}",
            behaviour=f"did {topic}.{number} " * repeats,
            mistake=f"slip {topic}.{number} " * repeats,
            guidance=f"mend {topic}.{number} " * repeats,
        )
        for topic in range(topics)
        for number in range(each)
    ]
    KnowledgeBase(Settings()).commit("fill", put=triplets)


def test_one_call_picks_three_topics_and_writes_the_guidance(scripted):
    script = scripted([SEARCH, RIGHT], [advice(topics="3, 1, 2")])
    guidance = ask(trigger="always")["steps"][0]["guidance"]
    (prompt,) = script.prompts("guide")
    offered = dict(re.findall(r"^(\d)\. (.*)$", prompt.split("<lessons>")[1], re.M))
    assert guidance["topics"] == [offered["3"], offered["1"], offered["2"]]
    knowledge = KnowledgeBase(Settings()).snapshot()
    assert {knowledge.get(id).origin for id in guidance["lessons"]} == {"starter"}
    assert QUESTION in prompt
    assert "first lit in 1874" in prompt
    heard = script.bodies["agent"][1]["messages"][-1]["content"]
    assert heard.endswith("</tool_response>\n<guidance>Check the date in the source.</guidance>")


def test_answer_guidance_is_a_new_turn_after_which_tools_may_be_used(scripted):
    script = scripted([answer("1066"), SEARCH, RIGHT])
    result = ask()
    assert [step["kind"] for step in result["steps"]] == ["answer", "process", "answer"]
    assert script.bodies["agent"][1]["messages"][-1]["content"].startswith("<guidance>")
    assert result["messages"][-1].content == "1874"


def test_the_prompt_is_bounded_however_large_the_bank_and_the_run(scripted):
    looks = [call(query=f"Tarnholm {number}", thought="Hmm. " * 400) for number in range(9)]
    script = scripted([*looks, RIGHT])
    fill_bank(topics=24, repeats=40)
    ask(trigger="always")
    assert len(script.prompts("guide")) == 5
    assert max(map(len, script.prompts("guide"))) <= 10_700


def test_the_papers_method_picks_from_all_topics_and_then_writes(scripted):
    script = scripted([SEARCH, RIGHT], ["<topics>2, 11, 12</topics>", "Look again."])
    fill_bank(topics=12, each=2)
    guidance = ask(trigger="always", method="paper")["steps"][0]["guidance"]
    picking, writing = script.prompts("guide")
    assert len(re.findall(r"Topic [A-Z]\d+", picking)) == 12
    assert "slip" not in picking
    assert re.findall(r"Topic [A-Z]\d+", writing) == guidance["topics"]
    assert (len(guidance["topics"]), len(guidance["lessons"])) == (3, 6)
    assert guidance["text"] == "Look again."
    assert script.bodies["agent"][0]["temperature"] == 1


def test_no_bank_writes_without_lessons(scripted):
    script = scripted([SEARCH, RIGHT])
    guidance = ask(trigger="always", guidance="no-bank")["steps"][0]["guidance"]
    assert guidance == {"text": "Check the date in the source.", "topics": [], "lessons": []}
    assert "<lessons>" not in script.prompts("guide")[0]


def test_retrieval_pastes_the_nearest_triplet_without_a_call(scripted):
    script = scripted([SEARCH, RIGHT])
    near = Triplet(kind="process", topic="T", behaviour=QUESTION, mistake="m", guidance="mend 0.0")
    KnowledgeBase(Settings()).commit("add", put=[near])
    assert "mend 0.0" in ask(trigger="always", guidance="retrieval")["steps"][0]["guidance"]["text"]
    assert script.bodies["guide"] == []


def test_one_model_in_both_roles_only_ever_extends_its_prompt(scripted):
    script = scripted([SEARCH, advice(), call(query="ferry"), RIGHT, advice(), RIGHT])
    ask(trigger="always", guide_model="agent")
    first, guide_one, second, third, guide_two, fourth = script.prompts("agent")
    for earlier, later in [(first, second), (second, third), (third, fourth)]:
        assert later.startswith(earlier)
    assert guide_one.startswith(first)
    assert guide_two.startswith(third)


@pytest.mark.parametrize("reply", ["", "<think>hm", answer("1066")])
def test_a_guide_that_writes_nothing_is_replaced_by_the_grounded_lesson(scripted, reply):
    script = scripted([SEARCH, RIGHT], [reply])
    guidance = ask("When was the Skarrow Point foghorn first lit?", trigger="always")["steps"][0][
        "guidance"
    ]
    lesson = KnowledgeBase(Settings()).snapshot().get(*guidance["lessons"])
    assert guidance["text"] == f"{lesson.guidance} Nothing read so far mentions: foghorn."
    heard = script.bodies["agent"][1]["messages"][-1]["content"]
    assert "first lit in 1874" in heard.partition("</guidance>")[2]


@pytest.mark.parametrize(("reply", "method"), [(refusal(401, "no"), "default"), ("", "paper")])
def test_a_failed_guide_costs_neither_the_tool_result_nor_the_answer(scripted, reply, method):
    script = scripted([SEARCH, RIGHT], [reply])
    result = ask(trigger="always", method=method)
    assert triggers(result) == [("always", True), ("always", True)]
    assert all(step["guidance"] is None for step in result["steps"])
    assert all(step["notes"][0].startswith("no guidance") for step in result["steps"])
    assert "first lit in 1874" in script.prompts("agent")[1]
    assert (result["answer"], result["stop_reason"]) == ("1874", "answer")


@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize("topics", ["1, 99", "Invented topic"])
def test_unknown_topics_and_a_tiny_bank_still_give_guidance(scripted, method, topics):
    scripted([SEARCH, RIGHT], [advice(topics=topics)])
    fill_bank(topics=2)
    step = ask(trigger="always", method=method)["steps"][0]
    assert step["guidance"]["text"] == "Check the date in the source."
    assert topics.split(", ")[-1] in step["notes"][0]


def test_an_unreachable_embedder_still_gives_guidance(scripted):
    scripted([SEARCH, RIGHT])
    step = ask(trigger="always", embedding_model="missing")["steps"][0]
    assert step["guidance"]["lessons"] == []
    assert "without the bank" in step["notes"][0]


@pytest.mark.parametrize(
    "reply",
    [
        '```json\n{"topics": [2], "guidance": "Check it."}\n```',
        "Topics: 2\n**Guidance:** Check it.",
    ],
)
def test_a_guide_may_reply_in_its_own_form(scripted, reply):
    scripted([SEARCH, RIGHT], [reply])
    guidance = ask(trigger="always")["steps"][0]["guidance"]
    assert (guidance["text"], len(guidance["topics"])) == ("Check it.", 1)


def test_a_dead_guide_is_given_up_on(scripted):
    script = scripted([*(call(query=f"ferry {n}") for n in range(5)), RIGHT], [refusal(401, "no")])
    assert ask(trigger="always")["answer"] == "1874"
    assert len(script.bodies["guide"]) == 2


def test_cut_guidance_keeps_its_whole_sentences(scripted):
    scripted([SEARCH, RIGHT], [completion("<guidance>Read it all. Then do n", finish="length")])
    assert ask(trigger="always")["steps"][0]["guidance"]["text"] == "Read it all."


@pytest.mark.parametrize(
    ("afterwards", "stop_reason"),
    [
        (refusal(401, "no"), "model_error"),
        (refusal(400, "maximum context length is 9 tokens"), "context"),
        (call(query="ferry"), "max_steps"),
        ("", "max_steps"),
        ("Thanks, let me check again.", "max_steps"),
    ],
)
def test_guidance_never_costs_an_answer_already_given(scripted, afterwards, stop_reason):
    scripted([SEARCH, RIGHT, afterwards])
    result = ask(trigger="always", guide_steps="answer", max_steps=4)
    assert (result["answer"], result["stop_reason"]) == ("1874", stop_reason)
    assert result["messages"][-1].content == "1874"
