import httpx2
import pytest
from langgraph_sdk import get_sync_client

from tests.support.runs import QUESTION, RIGHT, SEARCH
from tests.support.scripted import UNSURE, answer
from tests.support.served import langgraph_dev


def test_langgraph_dev_serves_a_guided_run(scripted, tmp_path):
    script = scripted([(SEARCH, UNSURE), SEARCH, (answer("1911"), UNSURE), RIGHT])
    with langgraph_dev(tmp_path) as url:
        client = get_sync_client(url=url, api_key=None)
        assistant = client.assistants.search(graph_id="expseek")[0]["assistant_id"]
        schemas = client.assistants.get_schemas(assistant)
        thread = client.threads.create()["thread_id"]
        question = {"role": "user", "content": [{"type": "text", "text": QUESTION}]}
        options = {"band": "process=0.5:1,answer=0.5:1", "user_id": "tenant-a"}
        with pytest.raises(Exception, match="home cannot change from run to run"):
            client.runs.wait(None, "expseek", input={"messages": [question]}, context={"home": "a"})
        client.runs.wait(thread, "expseek", input={"messages": [question]}, context=options)
        state = client.threads.get_state(thread)["values"]

        stepped = client.threads.create()["thread_id"]
        options = {"step": True, "band": "answer=0:0.01"}
        paused = client.runs.wait(
            stepped, "expseek", input={"messages": [question]}, context=options
        )
        before = client.threads.get_state(stepped)["checkpoint"]
        dropped = client.runs.wait(stepped, "expseek", command={"resume": False})
        client.runs.wait(stepped, "expseek", checkpoint=before)
        client.runs.wait(stepped, "expseek", command={"resume": "Mine."}, context={"step": False})
        branch = client.threads.get_state(stepped)["values"]
        allowed = [
            httpx2.get(f"{url}/ok", headers={"Origin": origin}).headers.get(
                "access-control-allow-origin"
            )
            for origin in ("https://smith.langchain.com", "https://example.org")
        ]

    assert state["messages"][-1]["content"] == "1874"
    assert [step["gate"]["fired"] for step in state["steps"]] == [True, False, True, False]
    assert [bool(step["guidance"]) for step in state["steps"]] == [True, False, True, False]
    assert round(state["steps"][0]["entropy"], 3) == UNSURE
    assert paused["__interrupt__"][0]["value"]["guidance"]
    assert [step["guidance"] for step in dropped["steps"]] == [None]
    assert [message["content"] for message in branch["messages"][1:]] == ["1874", "Mine.", "1874"]
    assert (len(script.bodies["agent"]), len(script.bodies["guide"])) == (6, 3)
    offered = schemas["context_schema"]["properties"]
    assert all(option["description"] for option in offered.values())
    assert {"trigger", "band", "method", "step"} <= offered.keys()
    assert not {"base_url", "model", "docs", "home", "allow_host"} & offered.keys()
    assert list(schemas["input_schema"]["properties"]) == ["messages"]
    assert "steps" in schemas["state_schema"]["properties"]
    assert allowed == ["https://smith.langchain.com", None]
