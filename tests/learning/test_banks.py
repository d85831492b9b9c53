import json
import subprocess
import sys
import threading

import pytest

from expseek.knowledge.records import starter_triplets
from expseek.traces import TraceStore
from tests.support.loopback import CUT
from tests.support.school import (
    FACTS,
    TRIPLET,
    Teacher,
    numbered_facts,
    own,
    pupil,
    task_number,
    write_tasks,
)
from tests.support.scripted import prompt_of, refusal

BANKS = ("--only", "banks", "--json")


def triplet(**changes):
    return {"wrong_steps": [TRIPLET | changes]}


def test_one_command_fills_the_bank_and_calibrates_and_ask_uses_both(scripted, cli, home):
    teacher = Teacher()
    script = scripted(pupil(), teacher)
    tasks = write_tasks(numbered_facts(16))
    report = cli("learn", tasks, *BANKS).json
    assert report["runs"]["right"] + report["runs"]["wrong"] == 80
    assert report["usage"]["model_calls"] == len(script.bodies["agent"]) + len(teacher.asked) + len(
        script.graded
    )
    assert teacher.counts["triplets"] <= 16
    assert report["calibration"]["answer"]["usable"]
    (entry,) = own(cli, "answer")
    assert (entry["origin"], entry["guidance"]) == ("learned", TRIPLET["guidance"])
    assert len(cli("kb", "list", "--kind", "answer", "--json").json) == 10 + 1
    assert len(entry["sources"]) == report["runs"]["wrong"]
    source = TraceStore(home / "traces").get(entry["sources"][0]["run_id"])
    assert (source["grade"]["correct"], source["wrong_steps"]) == (False, [1])

    script.replies["agent"] = pupil(lambda body: "</guidance>" in prompt_of(body))
    result = cli("ask", next(iter(FACTS)), "--seed", 1, "--json").json
    assert result["steps"][1]["gate"]["trigger"] == "calibrated"
    assert result["steps"][1]["guidance"]["lessons"][0] == entry["id"]
    shown = teacher.prompts("guide")[-1]
    assert any(starter.topic in shown for starter in starter_triplets().values())
    assert result["answer"] == "1874"

    again = cli("learn", tasks, *BANKS).json
    assert (again["usage"]["model_calls"], again["learned"]) == (0, {})
    assert again["revision"] == report["revision"]


def test_a_question_that_is_never_right_teaches_from_its_answer(scripted, cli):
    teacher = Teacher()
    scripted(pupil(lambda body: False), teacher)
    outcome = cli("learn", write_tasks(), "--only", "banks", "--limit", 1)
    (prompt,) = teacher.prompts("triplets")
    assert "The correct answer: 1874" in prompt
    assert 'step 1 held it: "It was first lit in 1874' in prompt
    assert len(own(cli, "answer")) == 1
    assert "Every run was wrong" in outcome.out


@pytest.mark.parametrize(
    ("gold", "gave", "kind", "topic"),
    [
        ("1874", "a year", "answer", "Right kind of thing, wrong one"),
        ("1874", "a fuel", "answer", "Wrong kind of answer"),
        ("1066", "a year", "process", "Results without the wanted fact"),
    ],
)
def test_code_finds_the_wrong_step_for_a_tiny_model(scripted, cli, gold, gave, kind, topic):
    kinds = json.dumps({"wanted": "a year", "gave": gave})
    scripted(pupil(lambda body: False), [kinds], card={"id": "guide", "meta": {"n_params": 1.7e9}})
    cli("learn", write_tasks(answer=gold), "--limit", 1, *BANKS)
    (entry,) = own(cli, kind)
    assert (entry["topic"], "a year" in entry["guidance"]) == (topic, True)


def test_the_papers_method_is_the_same_for_a_tiny_model(scripted, cli):
    teacher = Teacher()
    scripted(pupil(), teacher, card={"id": "guide", "meta": {"n_params": 1.7e9, "n_ctx": 8192}})
    cli("learn", write_tasks(), "--limit", 1, "--method", "paper", *BANKS)
    assert (teacher.counts["triplets"], teacher.counts["topics"]) == (1, 1)
    assert "An attempt that succeeded" in teacher.prompts("triplets")[0]
    assert own(cli, "answer")[0]["guidance"] == TRIPLET["guidance"]


def test_all_right_says_so_and_stores_no_band(scripted, cli):
    scripted(pupil(lambda body: True), Teacher())
    outcome = cli("learn", write_tasks(), "--only", "banks")
    assert "Every run was right" in outcome.out
    assert "Revision 0" in outcome.out


@pytest.mark.parametrize(
    ("leak", "stored"),
    [
        ("Say that it was the Fulmar.", "Say that it was [ANSWER]."),
        ("Look for Fulmar in step 1.", "Look for [ANSWER] in step 1."),
        ("Say FULMAR.", None),
    ],
)
def test_a_lesson_never_holds_the_gold_answer(scripted, cli, leak, stored):
    scripted(pupil(lambda body: False), Teacher(triplets=triplet(guidance=leak)))
    cli("learn", write_tasks(dict(list(FACTS.items())[3:])), *BANKS)
    assert [entry["guidance"] for entry in own(cli, "answer")] == [stored] * bool(stored)


@pytest.mark.parametrize("reply", ["I cannot help.", triplet(step=9), triplet(guidance="...")])
def test_an_unusable_reply_teaches_nothing(scripted, cli, reply):
    scripted(pupil(), Teacher(triplets=reply))
    assert cli("learn", write_tasks(), *BANKS).code == 0
    assert own(cli, "answer") == []


def test_an_unusable_reply_or_a_refused_prompt_skips_one_case_until_the_rerun(scripted, cli):
    replies = {0: "Sure!", 1: refusal(400, "Content filter triggered")}
    teacher = Teacher(triplets=lambda prompt: replies.get(task_number(prompt), triplet()))
    scripted(pupil(lambda body: False), teacher)
    command = ("learn", write_tasks(numbered_facts(3)), "--rollouts", 1, "--only", "banks")
    assert cli(*command).out.count("1 call taught nothing") == 2
    assert len(own(cli, "answer")[0]["sources"]) == 1
    replies.clear()
    cli(*command)
    assert len(own(cli, "answer")[0]["sources"]) == 3


def test_json_is_asked_for_by_schema_unless_the_server_refuses(scripted, cli):
    teacher = Teacher()
    unsupported = refusal(400, "response_format is not supported")
    script = scripted(pupil(), lambda body: unsupported if "response_format" in body else teacher)
    cli("learn", write_tasks(), "--limit", 1, *BANKS)
    assert "wrong_steps" in str(script.bodies["guide"][0]["response_format"]["json_schema"])
    assert len(own(cli, "answer")) == 1


def test_correcting_an_answer_retracts_its_lessons(scripted, cli):
    scripted(pupil(lambda body: False), Teacher())
    cli("learn", write_tasks(), "--limit", 1, *BANKS)
    assert len(own(cli, "answer")) == 1
    cli("learn", write_tasks(answer=["1874", "1911"]), "--limit", 1, *BANKS)
    assert own(cli, "answer") == []


def test_a_damaged_trace_in_the_home_is_passed_over(scripted, cli, home):
    scripted(pupil(), Teacher())
    (home / "traces").mkdir(parents=True)
    (home / "traces" / "bad.jsonl").write_text('{"format": "expseek-trace", "version": 1}\n?\n{}\n')
    assert cli("learn", write_tasks(), *BANKS).json["calibration"]["answer"]["n"] == 20


def test_an_outage_teaches_nothing_and_is_retried(scripted, cli):
    teacher = Teacher()
    script = scripted(pupil(), teacher, judge=[refusal(401, "no")])
    command = ("learn", write_tasks(), "--judge-model", "judge", *BANKS)
    first = cli(*command).json
    assert (first["runs"]["wrong"], teacher.asked) == (0, [])
    assert first["runs"]["unscored"] == len(first["failures"]) > 0
    script.replies["judge"] = ["Different"]
    assert cli(*command).json["runs"]["wrong"] == first["runs"]["unscored"]
    assert len(script.bodies["agent"]) == 4 * 5 * 2
    assert len(own(cli, "answer")) == 1


def test_a_knowledge_model_that_is_down_is_an_error_and_loses_nothing(scripted, cli):
    teacher = Teacher(triplets=refusal(401, "no"))
    script = scripted(pupil(), teacher)
    assert cli("learn", write_tasks(), *BANKS).code == 1
    teacher.replies["triplets"] = triplet()
    assert cli("learn", write_tasks(), *BANKS).json["learned"]["answer triplets"] == 1
    assert len(script.bodies["agent"]) == 4 * 5 * 2


@pytest.mark.parametrize("killed_at", [25, 70])
def test_a_killed_job_resumes_without_repeating_a_call(scripted, cli, killed_at):
    def numbered(prompt):
        return triplet(behaviour=f"Case {'abcdefghij'[task_number(prompt)]}.")

    teacher, agent, answered, jobs = Teacher(triplets=numbered), pupil(), [], []
    reached = threading.Event()

    def counted(reply):
        def respond(body):
            if len(answered) == killed_at and not reached.is_set():
                jobs[0].kill()
                reached.set()
                return CUT
            answered.append(json.dumps(body))
            return reply(body)

        return respond

    scripted(counted(agent), counted(teacher))
    command = [
        "learn",
        write_tasks(numbered_facts(10)),
        "--rollouts",
        "3",
        "--workers",
        "1",
        "--json",
    ]
    jobs.append(subprocess.Popen([sys.executable, "-m", "expseek", *command]))
    assert jobs[0].wait() != 0
    report = cli(*command).json
    assert len(answered) == len(set(answered))
    sources = [source["run_id"] for entry in own(cli, "answer") for source in entry["sources"]]
    assert len(sources) == len(set(sources)) == report["runs"]["wrong"]


def test_the_authors_37_triplets_fall_into_few_topics_and_more_tasks_extend_them(
    scripted, cli, shared_data
):
    bank = json.loads((shared_data / "banks" / "EXP-KB.json").read_bytes())["process_exp"]
    found = [(topic, each) for topic in bank if topic != "label_pool" for each in bank[topic]]

    def authors(prompt):
        topic, each = found[task_number(prompt)]
        return triplet(step=1, topic=topic, mistake=each["mistake"].replace(".", " "))

    scripted(pupil(lambda body: False), Teacher(triplets=authors, names={"labels": []}))
    facts = list(numbered_facts(37).items())
    cli("learn", write_tasks(dict(facts[:20])), "--rollouts", 1, *BANKS)
    first = own(cli, "process")
    cli("learn", write_tasks(dict(facts[20:]), "more.jsonl"), "--rollouts", 1, *BANKS)
    entries = own(cli, "process")
    assert all(entry in entries for entry in first)
    assert len(entries) >= 35
    assert 4 <= len({entry["topic"] for entry in entries}) <= 10


def test_the_papers_method_needs_a_pair_and_lets_the_model_reword_topics(scripted, cli):
    teacher = Teacher()
    scripted(pupil(lambda body: "ferry take" not in prompt_of(body) and body["seed"] % 2), teacher)
    facts = list(FACTS.items())
    cli("learn", write_tasks(dict(facts[:2])), "--method", "paper", *BANKS)
    assert teacher.counts == {"triplets": 1, "topics": 1, "review": 2}
    assert [entry["topic"] for entry in own(cli, "answer")] == ["Misread facts"]
    teacher.replies["triplets"] = triplet(mistake="It named the harbour.")
    teacher.replies["topics"] = teacher.replies["topics"] | {
        "reworded": [{"old": "Misread facts", "new": "Misreading"}]
    }
    cli("learn", write_tasks(dict(facts[3:])), "--method", "paper", *BANKS)
    assert [entry["topic"] for entry in own(cli, "answer")] == ["Misreading"] * 2


def test_the_authors_runs_teach_with_one_short_call_for_a_pair(scripted, cli, shared_data):
    teacher = Teacher(triplets=triplet(step=1))
    script = scripted(pupil(), teacher)
    report = cli("learn", "--from-traces", shared_data / "recorded-rollouts", *BANKS).json
    assert (report["runs"]["right"], report["runs"]["wrong"]) == (64, 26)
    assert teacher.counts["triplets"] <= 26
    assert max(map(len, teacher.prompts("triplets"))) <= 141_000 / 10
    assert len(own(cli, "process")) >= 1
    assert script.bodies["agent"] == []
