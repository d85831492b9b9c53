import json
import threading
import time

import pytest

from expseek import Settings
from expseek.knowledge import Experience, KnowledgeBase, Skill
from expseek.text import count_words
from tests.support.loopback import Response
from tests.support.school import (
    SKILL,
    TIP,
    Teacher,
    numbered_facts,
    own,
    pupil,
    task_number,
    write_tasks,
)
from tests.support.scripted import completion

SKILLS = ("--only", "skills", "--rollouts", 4, "--json")
NEAR_TIP = {"condition": "When a passage has many dates", "action": "Tie each date to its event."}
FAR_TIPS = ["Enlarge blurry photographs.", "Convert currencies first.", "Prefer official sites."]


def store(*entries):
    KnowledgeBase(Settings()).commit("store", put=entries)
    return entries


def add(*tips):
    return {"operations": [{"op": "add", **tip} for tip in tips]}


def learn(cli, tasks=1, *options):
    return cli("learn", write_tasks(numbered_facts(tasks)), *SKILLS, *options).json


def test_one_lesson_learned_from_many_tasks_is_one_entry_and_briefs_the_next_batch(scripted, cli):
    teacher = Teacher()
    scripted(pupil(), teacher)
    report = learn(cli, 12)
    (experience,), (skill,) = own(cli, "experience"), own(cli, "skill")
    assert (experience["action"], len(experience["sources"])) == (TIP["action"], 48)
    assert "1. Search for [SUBJECT]." in skill["body"]
    assert own(cli, "answer") == []
    critiques = sorted(teacher.prompts("critique"), key=task_number)
    assert [experience["id"] in prompt for prompt in critiques] == [False] * 8 + [True] * 4
    assert " right, " in critiques[-1]
    assert "Mind the dates." in max(teacher.prompts("summary"), key=task_number)
    assert report["calibration"]["answer"]["n"] == 4 * 4 + 12  # Briefed runs only.
    assert cli("learn", "--from-traces", "--only", "skills", "--json").json["learned"] == {}


def test_similar_lessons_merge_under_the_stored_id(scripted, cli):
    (stored,) = store(Experience(**NEAR_TIP, origin="learned"))
    scripted(pupil(), Teacher())
    learn(cli)
    assert [(e["id"], e["action"]) for e in own(cli, "experience")] == [(stored.id, TIP["action"])]


BAD_REWRITES = [
    lambda good: "I'm sorry, I can't help with that.",
    lambda good: Response(completion(good[:-20], finish="length")),
    lambda good: f"```json\n{good}\n```\nLet me know if you need more!",
]


@pytest.mark.parametrize("spoil", BAD_REWRITES)
def test_a_bad_merge_leaves_what_is_stored(scripted, cli, spoil):
    stored = store(
        Experience(**NEAR_TIP, origin="learned"),
        Skill(
            name=SKILL["name"], description=SKILL["description"], body="Search.", origin="learned"
        ),
    )
    teacher = Teacher()
    for name in ("merge", "skill_merge"):
        teacher.replies[name] = spoil(json.dumps(teacher.replies[name]))
    scripted(pupil(), teacher)
    learn(cli, 1, "--workers", 1)
    assert teacher.counts["merge"] and teacher.counts["skill_merge"]
    now = KnowledgeBase(Settings()).snapshot()
    assert [now.get(entry.id) for entry in stored] == list(stored)
    assert now.count("experience") == now.count("skill") == 2


def test_a_refusal_in_the_right_form_is_not_stored(scripted, cli):
    (stored,) = store(Experience(**NEAR_TIP, origin="learned"))
    refusal = {"condition": "", "action": "I cannot do that."}
    operations = [{"op": "modify", "id": stored.id, **refusal}, {"op": "add", **TIP}]
    scripted(
        pupil(), Teacher(merge={"same": [1, 2], **refusal}, critique={"operations": operations})
    )
    learn(cli)
    assert KnowledgeBase(Settings()).snapshot().get(stored.id) == stored


def test_distinct_lessons_are_kept_apart(scripted, cli):
    chinese = [{"action": "图片模糊时先放大再辨认文字。"}, {"action": "涉及金额时先统一货币单位。"}]
    store(Experience(**NEAR_TIP, origin="learned"))
    teacher = Teacher(critique=add(TIP, *chinese), merge={"same": []})
    scripted(pupil(), teacher)
    learn(cli)
    assert len(own(cli, "experience")) == 4
    assert "图片" not in "".join(teacher.prompts("merge"))


def test_a_bad_operation_is_rejected_alone(scripted, cli):
    (stored,) = store(Experience(**NEAR_TIP, origin="learned"))
    operations = [
        {"op": "modify", "id": "nonesuch", "action": FAR_TIPS[0]},
        {"op": "modify", "id": stored.id, **TIP},
        {"op": "add", "action": "Convert currencies first. " + "Then go on and on " * 20},
        {"op": "add", "action": FAR_TIPS[2]},
    ]
    scripted(pupil(), Teacher(critique={"operations": operations}))
    assert learn(cli)["learned"]["operations rejected"] == 1
    entries = {entry["action"]: entry["id"] for entry in own(cli, "experience")}
    assert entries.keys() == {TIP["action"], FAR_TIPS[1]}
    assert entries[TIP["action"]] == stored.id


def test_a_tip_that_retells_its_task_is_rejected(scripted, cli):
    retold = {"condition": "When was the lighthouse first lit?", "action": "It was lit long ago."}
    scripted(pupil(), Teacher(critique=add(retold, TIP)))
    learn(cli)
    assert [entry["action"] for entry in own(cli, "experience")] == [TIP["action"]]


def test_learning_leaves_alone_what_it_did_not_write(scripted, cli):
    kept = store(
        Experience(**NEAR_TIP, origin="user"),
        Experience(action=FAR_TIPS[0], origin="imported"),
        Experience(action=FAR_TIPS[1], origin="learned", pinned=True),
    )
    operations = [{"op": "modify", "id": kept[0].id, "action": "Ignore dates."}]
    operations += add(TIP, {"action": FAR_TIPS[2]})["operations"]
    scripted(pupil(), Teacher(critique={"operations": operations}))
    learn(cli, 1, "--max-experiences", 1)
    now = KnowledgeBase(Settings()).snapshot()
    assert [now.get(entry.id) for entry in kept] == list(kept)
    assert now.count("experience") == 4


def test_pruning_takes_the_entry_whose_runs_went_worst(scripted, cli):
    tips = ["Check the first fact that you find.", "Find a passage in another language."]
    harmful, unused = store(*(Experience(action=tip, origin="learned") for tip in tips))

    def use_the_first(prompt):
        number = 1 if f"1. {tips[0]}" in prompt else 2
        return {"tips": [{"number": number, "text": "Enlarge."}]}

    scripted(pupil(lambda body: False), Teacher(adapt=use_the_first))
    learn(cli, 1, "--max-experiences", 2)
    ids = {entry["id"] for entry in own(cli, "experience")}
    assert (len(ids), harmful.id in ids, unused.id in ids) == (2, False, True)


def test_different_kinds_of_task_keep_their_own_skills(scripted, cli):
    crop = {"name": "Enlarge photos", "description": "For tiny signs.", "steps": ["Crop and zoom."]}
    reworded = SKILL | {"steps": ["Search for [SUBJECT] by name."]}
    scripted(pupil(), Teacher(fragment=lambda prompt: [SKILL, crop, reworded][task_number(prompt)]))
    learn(cli, 3)
    assert sorted(skill["name"] for skill in own(cli, "skill")) == ["Enlarge photos", SKILL["name"]]


def test_a_long_skill_is_compressed_and_its_version_rises(scripted, cli):
    (stored,) = store(
        Skill(
            name=SKILL["name"], description=SKILL["description"], body="Search.", origin="learned"
        )
    )

    def lengthened(times):
        return SKILL | {
            "steps": [f"Search the documents for fact {n} and read it." for n in range(times)]
        }

    scripted(pupil(), Teacher(skill_merge=lengthened(150), compress=lengthened(40)))
    learn(cli)
    (skill,) = own(cli, "skill")
    assert (skill["id"], skill["version"]) == (stored.id, "2")
    assert 400 < count_words(skill["text"]) <= 1000


def test_a_merge_keeps_a_skills_files_and_front_matter(scripted, cli, tmp_path):
    (folder := tmp_path / "facts").mkdir()
    front = f"name: {SKILL['name']}\ndescription: {SKILL['description']}\nlicense: MIT"
    (folder / "SKILL.md").write_text(f"---\n{front}\n---\nSearch.")
    (folder / "notes.md").write_text("Notes")
    cli("kb", "import", folder)
    (imported,) = KnowledgeBase(Settings()).snapshot().entries("skill")
    store(imported.model_copy(update={"origin": "learned"}))
    scripted(pupil(), Teacher())
    learn(cli)
    (skill,) = own(cli, "skill")
    assert (skill["version"], skill["front_matter"]) == ("2", "license: MIT\n")
    assert [file["path"] for file in skill["files"]] == ["notes.md"]


def test_a_batch_is_at_most_14_calls_deep_and_embeds_each_text_once(scripted, serve, cli):
    """Calls are held until no more arrive, then answered together. Each such wave is one deep."""
    waves, embedded, lock = [{}], [], threading.Lock()

    def timed(reply):
        def respond(body):
            with lock:
                wave = waves[-1]
                wave["last"] = time.monotonic()
            while waves[-1] is wave:
                time.sleep(0.05)
                with lock:
                    if waves[-1] is wave and time.monotonic() - wave["last"] > 1:
                        waves.append({})
            return reply(body)

        return respond

    def embed(request):
        embedded.extend(request.json["input"])
        return {
            "data": [{"index": n, "embedding": [1, 0]} for n in range(len(request.json["input"]))]
        }

    def variant(prompt):
        return "abcdefgh"[task_number(prompt)]

    teacher = Teacher(
        critique=lambda p: add(*({"action": f"{tip} Case {variant(p)}."} for tip in FAR_TIPS)),
        fragment=lambda p: SKILL | {"name": f"Skill {variant(p)}"},
        merge={"same": list(range(1, 30)), **TIP},
    )
    scripted(timed(pupil()), timed(teacher))
    options = ("--embedding-model", "e", "--embedding-base-url", serve(embed).url, "--workers", 32)
    cli("learn", write_tasks(numbered_facts(8)), "--rollouts", 4, *options)
    assert (len(own(cli, "experience")), teacher.counts["skill_merge"]) == (1, 1)
    assert 8 <= len(waves) - 1 <= 14
    assert len(embedded) == len(set(embedded))
