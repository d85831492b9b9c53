import re

import pytest

from expseek import Settings, create_graph
from expseek.knowledge import Experience, KnowledgeBase, Skill, Triplet
from expseek.traces import TraceStore
from tests.support.runs import RIGHT, SEARCH, ask, by_turn
from tests.support.school import Teacher
from tests.support.scripted import prompt_of, refusal

DATES = Experience(condition="When a passage has several dates", action="Match date to event.")
OTHERS = [
    "Enlarge blurry photographs.",
    "Convert currencies.",
    "Rotate tilted scans.",
    "Boil eggs.",
]
FINDING = Skill(name="Find a date", description="For when something happened.", body="Search.")
CROPPING = Skill(name="Crop", description="For small signs in photographs.", body="Zoom in.")


@pytest.fixture
def library():
    entries = [DATES, *(Experience(action=action) for action in OTHERS), FINDING, CROPPING]
    KnowledgeBase(Settings()).commit("fill", put=entries)


def test_nothing_stored_costs_no_call(scripted):
    script = scripted([SEARCH, RIGHT])
    assert (ask()["briefing"], script.bodies["guide"]) == (None, [])


@pytest.mark.parametrize(("method", "calls"), [("default", 2), ("paper", 3)])
def test_the_briefing_is_adapted_injected_and_traced(scripted, library, home, method, calls):
    teacher = Teacher()
    script = scripted([SEARCH, RIGHT], teacher)
    result = ask(method=method)
    assert len(teacher.asked) == calls == result["usage"]["model_calls"] - 2
    system = script.bodies["agent"][0]["messages"][0]["content"]
    assert "free to ignore:\n<reference>\n- Mind the dates.\n\nSearch, then read.\n" in system
    briefing = TraceStore(home / "traces").get(result["run_id"])["run"]["briefing"]
    assert briefing["used"] == [DATES.id, FINDING.id]
    assert briefing["subtasks"] == ["find a date in a passage", "check a fact"]
    assert CROPPING.body not in "".join(teacher.prompts("adapt"))
    assert len(briefing["retrieved"]) < 6


def test_the_briefing_can_be_switched_off(scripted, library):
    script = scripted([SEARCH, RIGHT])
    assert (ask(briefing=False)["briefing"], script.bodies["guide"]) == (None, [])


@pytest.mark.parametrize("reply", [refusal(401, "no"), "Sure!"])
def test_a_failing_knowledge_model_leaves_the_entries_as_stored(scripted, library, reply):
    scripted([SEARCH, RIGHT], [reply])
    result = ask("On what date was the lighthouse lit?")
    assert "several dates: Match date to event." in result["briefing"]["text"]
    assert (len(result["briefing"]["notes"]), result["answer"]) == (2, "1874")


def test_concurrent_tasks_each_see_their_own_skill(scripted, library):
    def adapt(prompt):
        return {"tips": [], "workflow": f"Skill for {re.search(r'task-[0-9]+', prompt)[0]}."}

    script = scripted(by_turn(SEARCH, RIGHT), Teacher(adapt=adapt))
    create_graph().batch([{"messages": [("user", f"On what date? task-{n}")]} for n in range(12)])
    seen = [re.findall(r"task-\d+", prompt_of(body)) for body in script.bodies["agent"]]
    assert len(seen) == 24
    assert all(len(tasks) == 2 and len(set(tasks)) == 1 for tasks in seen)


def test_a_run_keeps_the_revision_that_it_started_with(scripted):
    def learn_meanwhile(body):
        lesson = Triplet(kind="process", topic="New", behaviour="b", mistake="m", guidance="g")
        KnowledgeBase(Settings()).commit("meanwhile", put=[lesson])
        return SEARCH

    scripted(by_turn(learn_meanwhile, RIGHT))
    first, second = (ask(trigger="always")["steps"][0]["guidance"]["topics"] for _ in range(2))
    assert ("New" in first, second) == (False, ["New"])
