import json
from pathlib import Path

import pytest

from expseek.errors import InputError
from expseek.evaluation.saved_runs import read_runs
from tests.support.runs import QUESTION, RIGHT, SEARCH

RESULT = "1. [Skarrow](https://example.org/a)\nLit in 1874.\n\n2. [B](https://example.org/b)\nNo."
TOKENS = [{"token_text": "a", "token_entropy": 0.2}, {"token_text": "b", "token_entropy": 0.6}]
ROLLOUT = {
    "question": QUESTION,
    "answer": 1874,
    "messages": [
        {"role": "user", "content": f"{QUESTION}/no_think"},
        {"role": "assistant", "content": SEARCH, "token_entropy": TOKENS},
        {
            "role": "user",
            "content": f"<tool_response>\n{RESULT}\n</tool_response>\n<guidance>Look.</guidance>",
            "guide_content": "Look.",
        },
        {"role": "assistant", "content": RIGHT, "token_entropy": [], "token_entropy_avg": 0.0},
    ],
    "termination": "answer",
    "eval_result": "Correct",
}


def write(name, *records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return Path(name)


def test_a_recorded_rollout_becomes_a_trace():
    [run] = read_runs([write("a.jsonl", ROLLOUT), write("copy.jsonl", ROLLOUT)], "qwen")
    search, answer = run["steps"]
    assert (run["run"]["model"], run["answer"], run["stop_reason"]) == ("qwen", "1874", "answer")
    assert [run["grade"][key] for key in ("correct", "by", "gold")] == [True, "recorded", ["1874"]]
    assert (search["observation"], search["guidance"]["text"]) == (RESULT, "Look.")
    assert search["passages"][0] == {"source": "https://example.org/a", "text": "Lit in 1874."}
    assert (search["entropy"], search["top_logprobs"]) == (pytest.approx(0.4), -1)
    assert (answer["kind"], answer["entropy"]) == ("answer", None)


def test_an_unreadable_grade_is_unscored():
    [run] = read_runs([write("a.jsonl", {**ROLLOUT, "eval_result": "Error"})], "qwen")
    assert (run["grade"]["correct"], run["grade"]["by"]) == (None, "unscored")


def test_a_folder_gives_its_runs_and_nothing_else(scripted, cli, tmp_path, home):
    scripted([SEARCH, RIGHT])
    asked = cli("ask", QUESTION, "--json").json
    write("tasks.jsonl", {"question": "Who?", "answer": "Ada"})
    write("empty.jsonl")
    [run] = read_runs([tmp_path, home / "traces"], "other")
    assert (run["run_id"], run["run"]["model"]) == (asked["run_id"], "agent")


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([{"question": "Who?"}], "line 1: neither an expseek trace nor"),
        ([ROLLOUT, {"question": "Who?"}], r"line 2: not a rollout \(messages: Field required"),
        ([{"format": "expseek-trace"}], "line 1: the trace does not describe its run"),
    ],
)
def test_errors_name_the_line(records, message):
    with pytest.raises(InputError, match=f"a.jsonl, {message}"):
        read_runs([write("a.jsonl", *records)], "qwen")


def test_a_damaged_file_in_a_folder_is_reported(tmp_path):
    Path("a.jsonl").write_text(json.dumps(ROLLOUT)[:-9])
    with pytest.raises(InputError, match=r"a\.jsonl, line 1: not a rollout \(Invalid JSON"):
        read_runs([tmp_path], "qwen")
    with pytest.raises(InputError, match="cannot read gone"):
        read_runs(["gone"], "qwen")


def test_the_authors_runs(shared_data):
    runs = read_runs([shared_data], "Qwen3-8B")
    first = (shared_data / "recorded-rollouts" / "eval_round1.jsonl").read_bytes().splitlines()
    assert len(runs) == 90
    for run, recorded in zip(runs, map(json.loads, first), strict=False):
        assert run["answer"] == recorded["prediction"]
        means = [message["token_entropy_avg"] for message in recorded["messages"][2::2]]
        assert [step["entropy"] for step in run["steps"]] == pytest.approx(means, abs=1e-3)
