import re
from pathlib import Path

import pytest

from expseek import Settings, create_graph
from expseek.knowledge import Experience, KnowledgeBase, Skill, Triplet, import_file
from expseek.traces import TraceStore
from tests.support.runs import QUESTION, RIGHT, SEARCH, ask, by_turn
from tests.support.school import Teacher, numbered_facts, pupil, write_tasks
from tests.support.scripted import call, prompt_of, refusal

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
        lesson = Triplet(kind="process", topic="New", behaviour=QUESTION, mistake="m", guidance="g")
        KnowledgeBase(Settings()).commit("meanwhile", put=[lesson])
        return SEARCH

    scripted(by_turn(learn_meanwhile, RIGHT))
    first, second = (ask(trigger="always")["steps"][0]["guidance"]["topics"] for _ in range(2))
    assert ("New" in first, "New" in second) == (False, True)


RULE = "For a lighthouse, give the year of the first lamp."
NOTE = "Skarrow Point has two towers."
FILLER = "".join(f"## Step {n}\n\nWork through item {n} with care.\n\n" for n in range(300))


@pytest.fixture
def long_skill():
    Path("dates/references").mkdir(parents=True)
    front = "name: dates\ndescription: Find when a lighthouse was first lit, or a ferry ran."
    body = f"{FILLER}## Lamps\n\n{RULE}\n\n```sh\n# no heading\n```\n\n## End\n\nStop."
    Path("dates/SKILL.md").write_text(f"---\n{front}\n---\n{body}")
    Path("dates/references/places.md").write_text(f"Ostby is a town.\n\n{NOTE}")
    Path("dates/logo.png").write_bytes(b"\x89PNG\0")
    import_file(KnowledgeBase(Settings()), "dates")


@pytest.mark.parametrize("guide", [Teacher(), ["Sure!"]])
def test_the_parts_of_a_skill_that_bear_on_the_question_reach_the_agent(
    scripted, long_skill, guide
):
    script = scripted([SEARCH, RIGHT], guide)
    ask()
    heard = script.prompts("agent")[0]
    assert f"[SKILL.md] Lamps\n{RULE}" in heard
    assert f"[references/places.md]\n{NOTE}" in heard
    assert ("Ostby is" in heard, "item 299" in heard) == (False, False)
    assert "- read_skill(part, page" in heard


@pytest.mark.parametrize("before", [7950, 9000, 60_000])
def test_a_late_rule_that_shares_no_word_with_the_question_reaches_the_agent(scripted, before):
    rule = "Write numerals in Roman form, always, whatever else a source may happen to use."
    body = f"{(FILLER * 6)[:before]}\n\n{rule}\n\n{FILLER}"
    skill = Skill(name="dates", description=FINDING.description, body=body)
    KnowledgeBase(Settings()).commit("Add", [skill])
    teacher = Teacher(adapt=lambda prompt: {"workflow": rule if rule in prompt else ""})
    script = scripted([SEARCH, RIGHT], teacher)
    ask(trigger="never")
    assert rule in script.prompts("agent")[0]
    assert max(map(len, teacher.prompts("adapt"))) < 12_000


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ({"part": "lamps"}, f"## Lamps\n\n{RULE}\n\n```sh\n# no heading\n```"),
        ({"part": "references/places.md"}, f"Ostby is a town.\n\n{NOTE}"),
        ({"part": "towers"}, f"[references/places.md]\n{NOTE}"),
        ({"part": "."}, "references/places.md (47 bytes)\nSections of SKILL.md:\nStep 0"),
        ({"part": "SKILL.md", "page": 2}, "Stop.\n(Page 2 of 2)"),
        ({"part": "SKILL.md", "page": 3}, "Error: the pages of that part are 1 to 2"),
        ({"part": "logo.png"}, "Error: logo.png is not text"),
        ({"part": "../absent"}, "Error: nothing in the skill matches"),
    ],
)
def test_the_agent_reads_on_in_its_skill(scripted, long_skill, arguments, shown):
    scripted([call("read_skill", **arguments), SEARCH, RIGHT], Teacher())
    observation = ask(trigger="never")["steps"][0]["observation"]
    assert shown in observation
    assert len(observation) < 8100


def test_no_tool_is_offered_for_a_short_skill(scripted, library):
    script = scripted([SEARCH, RIGHT], Teacher())
    assert FINDING.id in ask()["briefing"]["used"]
    assert "read_skill" not in script.prompts("agent")[0]


def test_no_tool_is_offered_for_a_skill_that_does_not_apply(scripted, long_skill):
    script = scripted([SEARCH, RIGHT], Teacher(adapt={"workflow": ""}))
    ask()
    assert not re.search("read_skill|first lamp", script.prompts("agent")[0])


def test_the_runs_of_a_draft_can_read_their_skill_too(scripted, long_skill, cli):
    script = scripted(pupil(), Teacher())
    held = write_tasks({"How many minutes does the ferry take?": ("95", "220")}, "held.jsonl")
    outcome = cli("learn", write_tasks(numbered_facts(1)), "--only", "banks", "--validate", held)
    offered = {"- read_skill(" in prompt for prompt in script.prompts("agent")}
    assert (outcome.code, offered) == (0, {True})
