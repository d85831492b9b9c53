import pytest
from PIL import Image

from expseek import Settings, create_graph, give_feedback
from expseek.errors import InputError
from expseek.knowledge import Experience, KnowledgeBase
from tests.support.native import guided_agent, looks, says
from tests.support.runs import INPUT, QUESTION, RIGHT, SEARCH, ask, triggers
from tests.support.school import Teacher, write_tasks
from tests.support.scripted import UNSURE, answer, prompt_of

WHY = "The guidebook has a misprint."
SHOWN = f"The right answer: 1875\nWhy: {WHY}"


def obedient(body):
    """Answers from the documents, unless it is shown a correction."""
    prompt = prompt_of(body)
    if "The right answer: " in prompt:
        return answer(prompt.split("The right answer: ")[1].splitlines()[0]), UNSURE
    return RIGHT if "<tool_response>" in str(body["messages"][-1]) else SEARCH


def corrections():
    return KnowledgeBase(Settings()).snapshot().experiences("correction")


@pytest.fixture
def script(scripted):
    return scripted(obedient)


@pytest.fixture
def corrected(script):
    run_id = ask()["run_id"]
    give_feedback(run_id, good=False, answer="1875", why=WHY)
    return run_id


@pytest.mark.parametrize("size", ["tiny", "small", "large"])
def test_a_correction_is_followed_and_cited_from_the_next_run(script, cli, size):
    run_id = ask()["run_id"]
    taken = cli("feedback", run_id, "--bad", "--answer", "1875", "--why", WHY, "--json").json
    assert (len(script.bodies["agent"]), script.bodies["guide"]) == (2, [])

    reworded = "In what year was the Skarrow Point lighthouse first lit?"
    result = ask(reworded, model_size=size, band="answer=0:0")
    assert SHOWN in script.bodies["agent"][-1]["messages"][-1]["content"]
    assert (result["answer"], result["supported"]) == ("1875", True)
    source = f"the user's correction {taken['correction']}"
    assert result["citations"] == [{"source": source, "quote": f"1875 ({WHY})"}]
    assert (triggers(result), script.bodies["guide"]) == ([("confirmed", False)], [])
    assert "Runs that used it: 1" in cli("kb", "show", taken["correction"]).out
    assert source in (shown := cli("ask", QUESTION)).out + shown.err


def test_the_viewer_shows_it(corrected, cli, tmp_path):
    assert cli("view", ask()["run_id"], "--html", "run.html").code == 0
    assert "<b>Your correction</b>" in (tmp_path / "run.html").read_text()


def test_other_questions_and_the_papers_method_are_not_shown_it(script, corrected):
    ask("When was Skarrow Point lighthouse electrified?")
    ask(method="paper")
    assert "1875" not in "".join(script.prompts("agent") + script.prompts("guide"))


def test_an_answer_from_the_documents_is_sent_back_without_a_guide(scripted, corrected):
    script = scripted([SEARCH, RIGHT, answer("It was in 1875, not 1874.")])
    result = ask()
    assert "departs from the user's correction" in result["steps"][1]["gate"]["reason"]
    assert SHOWN in result["steps"][1]["guidance"]["text"]
    assert result["citations"][0]["source"].startswith("the user's correction")
    assert script.bodies["guide"] == []


def test_it_holds_under_the_middleware(scripted, corrected):
    script = scripted([looks("lit"), says("1874"), says("1875")])
    result = guided_agent(script).invoke(INPUT)
    assert SHOWN in script.bodies["agent"][0]["messages"][0]["content"]
    assert (result["messages"][-1].text, result["supported"]) == ("1875", True)
    assert result["citations"][0]["source"].startswith("the user's correction")


def test_earlier_turns_must_be_the_same(script):
    def follow_up(about):
        turns = [("user", f"Tell me of {about}."), ("ai", "It is old."), ("user", "Since when?")]
        return create_graph().invoke({"messages": turns})

    give_feedback(follow_up("the lighthouse")["run_id"], good=False, answer="1875")
    assert follow_up("the lighthouse")["answer"] == "1875"
    assert follow_up("the ferry")["answer"] == ask("Since when?")["answer"] == "1874"


def test_images_must_be_the_same(script, cli):
    def about(colour):
        Image.new("RGB", (32, 32), colour).save("picture.png")
        return cli("ask", QUESTION, "--image", "picture.png", "--json").json

    give_feedback(about("red")["run_id"], good=False, answer="1875")
    assert [about("red")["answer"], about("blue")["answer"]] == ["1875", "1874"]
    assert ask()["answer"] == "1874"


def test_a_later_correction_replaces_it_and_good_withdraws_that(corrected, cli):
    later = ask("What year was Skarrow Point lighthouse first lit?")["run_id"]
    give_feedback(later, good=False, answer="1876")
    give_feedback(corrected, good=True)
    assert ([each.action for each in corrections()], ask()["answer"]) == (["1876"], "1876")
    assert "Withdrew the correction" in cli("feedback", later, "--good").out
    assert (corrections(), ask()["answer"]) == ([], "1874")


def test_it_is_listed_edited_and_removed_with_kb(corrected, cli):
    cli("kb", "add", "1875", "--condition", QUESTION)
    (listed,) = cli("kb", "list", "--corrections", "--json").json
    assert listed["text"] == f"{QUESTION}\n1875\nWhy: {WHY}"
    assert f"{listed['id']} (experience, correction, user)" in cli("kb", "list").out
    cli("kb", "edit", listed["id"], "--action", "1877")
    assert ask()["answer"] == "1877"
    cli("kb", "remove", listed["id"])
    assert ask(briefing=False)["answer"] == "1874"


def test_it_survives_a_pack_and_an_old_pack_does_not_undo_a_later_one(corrected, cli, tmp_path):
    assert cli("kb", "export", "pack").code == 0
    assert cli("kb", "import", "pack", "--home", tmp_path / "other").code == 0
    assert ask(home=tmp_path / "other")["citations"][0]["quote"] == f"1875 ({WHY})"
    give_feedback(corrected, good=False, answer="1876")
    assert cli("kb", "import", "pack").code == 0
    assert ask()["answer"] == "1876"


def test_jobs_do_not_show_it_and_learning_leaves_it(scripted, corrected, cli):
    script, before = scripted(obedient, Teacher()), corrections()
    tasks = write_tasks({QUESTION: ("1875", "1874")})
    assert cli("eval", tasks, "--arms", "full", "--json").json["arms"]["full"]["accuracy"] == 0
    assert cli("learn", tasks).code == 0
    assert WHY not in "".join(script.prompts("agent") + script.prompts("guide"))
    assert corrections() == before


@pytest.mark.parametrize(
    "given",
    [
        {"good": True, "answer": "1874", "why": WHY},
        {"good": False, "why": WHY},
        {"good": False, "answer": "1875", "why": "long " * 1000},
    ],
)
def test_a_reason_that_cannot_be_kept_is_refused(script, cli, given):
    with pytest.raises(InputError, match="reason"):
        give_feedback(ask()["run_id"], **given)
    assert (corrections(), cli("traces", "list", "--json").json[0]["correct"]) == ([], None)


@pytest.mark.parametrize(
    ("wrong", "right", "said", "follows"),
    [
        ("84 crowns", "90 crowns since January", "90", True),
        ("84 crowns", "90 crowns, not 84", "84 crowns, I think", False),
        ("84 crowns", "1,090 crowns", "It is 1090 crowns.", True),
        ("84 crowns", "90 crowns", "Not 90 crowns", False),
        ("granite", "pink granite", "It is granite.", False),
        ("pink granite", "granite", "Old pink granite", False),
        ("Yes", "No", "No, it was not.", True),
        ("Yes", "No", "There is no record.", False),
        ("5", "-5", "5 degrees", False),
    ],
)
def test_only_an_answer_that_follows_it_cites_it(scripted, wrong, right, said, follows):
    scripted([answer(wrong), answer(said)])
    give_feedback(ask(trigger="never")["run_id"], good=False, answer=right)
    assert bool(ask(trigger="never")["citations"]) == follows


@pytest.mark.parametrize(("method", "is_found"), [("default", True), ("paper", False)])
def test_a_users_rule_is_found_by_the_questions_own_words(scripted, cli, method, is_found):
    rule = cli("kb", "add", "For Skarrow Point, trust the keeper's log.", "--json").json["id"]
    tips = [f"{verb} {what}." for verb in ("Find", "Check") for what in ("a date", "a fact", "it")]
    learned = [Experience(action=f"{tip} Read the passage.", origin="learned") for tip in tips]
    KnowledgeBase(Settings()).commit("fill", put=learned)
    scripted([SEARCH, RIGHT], Teacher())
    assert (rule in ask(method=method)["briefing"]["retrieved"]) == is_found
