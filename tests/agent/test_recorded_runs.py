"""The ExpSeek authors' 90 recorded Qwen3-8B runs, replayed through the graph."""

import json

import pytest
from langchain_core.tools import tool

from expseek import Settings, create_graph
from expseek.knowledge import KnowledgeBase, import_file
from tests.support.scripted import completion


def test_recorded_runs_end_in_their_recorded_answers(scripted, shared_data):
    files = sorted((shared_data / "recorded-rollouts").glob("*.jsonl"))
    runs = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
    replies, results = [], []

    @tool
    def search(query: list[str]) -> str:
        """Search."""
        return results.pop(0)

    @tool
    def visit(url: list[str], goal: str) -> str:
        """Visit."""
        return results.pop(0)

    def reply(body):
        said = replies.pop(0) if len(replies) > 1 else replies[0]
        tokens = [(t["token_text"], round(t["token_entropy"], 2)) for t in said["token_entropy"]]
        return completion(said["content"], tokens=tokens)

    script = scripted(reply)
    settings = Settings(band="process=0.314:0.413,answer=0.225:0.257", seed=0)
    import_file(KnowledgeBase(settings), shared_data / "banks" / "EXP-KB.json")
    graph = create_graph(settings=settings, tools=[search, visit])
    guided = set()
    for run in runs:
        recorded = run["messages"][2::2]
        replies[:], results[:] = recorded, [message["content"] for message in run["messages"][3::2]]
        result = graph.invoke({"messages": [("user", run["question"])]})
        assert (result["answer"], result["stop_reason"]) == (run["prediction"], "answer")
        assert results == []
        for step, said in zip(result["steps"], recorded, strict=False):
            assert step["entropy"] == pytest.approx(said["token_entropy_avg"], abs=0.01)
        guided |= {step["kind"] for step in result["steps"] if step["guidance"]}
    assert (len(runs), guided) == (90, {"process", "answer"})
    assert max(map(len, script.prompts("guide"))) <= 10_700
