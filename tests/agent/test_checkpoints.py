import pickle

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from expseek import Settings, create_graph
from tests.support.runs import INPUT, RIGHT, SEARCH, by_turn
from tests.support.scripted import answer, call

THREAD = {"configurable": {"thread_id": "1"}}


def test_checkpoints_grow_in_step_with_the_run():
    def read(page: int) -> str:
        """Read a page."""
        return f"Page {page} says 1874. " * 200

    def stored_bytes(steps):
        replies = [*(call("read", page=page) for page in range(steps - 1)), RIGHT]
        saver = InMemorySaver()
        graph = create_graph(
            model=GenericFakeChatModel(messages=iter(replies)),
            tools=[read],
            settings=Settings(trigger="never", max_steps=200),
            checkpointer=saver,
        )
        assert graph.invoke(INPUT, THREAD)["steps"] == graph.get_state(THREAD).values["steps"]
        writes = [list(each.values()) for each in saver.writes.values()]
        return len(pickle.dumps([saver.storage["1"][""], dict(saver.blobs), writes]))

    assert stored_bytes(100) <= 12 * stored_bytes(10)


def test_branches_of_a_thread_are_read_back_apart(scripted):
    script = scripted(by_turn(SEARCH, RIGHT))
    graph = create_graph(settings=Settings(trigger="never"), checkpointer=InMemorySaver())
    first = graph.invoke(INPUT, THREAD)
    history = list(graph.get_state_history(THREAD))
    script.replies["agent"] = [answer("1911")]
    second = graph.invoke(None, next(each for each in history if each.next == ("act",)).config)
    assert (first["answer"], second["answer"]) == ("1874", "1911")
    for config, result in ((history[0].config, first), (THREAD, second)):
        stored = graph.get_state(config).values
        assert (stored["steps"], stored["messages"]) == (result["steps"], result["messages"])


def test_parallel_results_answer_their_calls_on_a_branch(scripted):
    scripted(by_turn(SEARCH + call(query="ferry"), RIGHT))
    graph = create_graph(settings=Settings(trigger="never"), checkpointer=InMemorySaver())
    graph.invoke(INPUT, THREAD)
    *_, start = (each for each in graph.get_state_history(THREAD) if each.next == ("act",))
    _, calling, *results, _ = graph.invoke(None, start.config)["messages"]
    assert [each.tool_call_id for each in results] == [each["id"] for each in calling.tool_calls]


@pytest.mark.parametrize("more", ["", call(query="ferry")], ids=["one call", "two calls"])
def test_a_call_that_the_host_edits_is_run_and_recorded_as_edited(scripted, more):
    script = scripted([call(query="unwanted") + more, RIGHT])
    graph = create_graph(settings=Settings(trigger="never"), checkpointer=InMemorySaver())
    calling = graph.invoke(INPUT, THREAD, interrupt_before=["observe"])["messages"][-1]
    calling.tool_calls[0]["args"] = {"query": "lighthouse"}
    graph.update_state(THREAD, {"messages": [calling, ("user", "Edited.")]})
    step = graph.invoke(None, THREAD)["steps"][0]
    assert step["tool_calls"][0] == {"name": "search", "arguments": {"query": "lighthouse"}}
    assert "1874" in step["observation"]
    assert "unwanted" not in script.prompts("agent")[1]


@pytest.mark.parametrize(
    "bad", [[("robot", "Hello")], [{"content": "Hello"}], [7], 7, None], ids=str
)
def test_a_malformed_message_does_not_end_the_thread(scripted, bad):
    scripted([RIGHT])
    graph = create_graph(settings=Settings(trigger="never"), checkpointer=InMemorySaver())
    graph.invoke(INPUT, THREAD)
    with pytest.raises((ValueError, NotImplementedError)):
        graph.invoke({"messages": bad}, THREAD)
    for asked in ("Sure?", ("user", "Sure?"), {"role": "user", "content": "Sure?"}):
        messages = graph.invoke({"messages": asked}, THREAD)["messages"]
        assert messages[-2].text == "Sure?"
        assert graph.get_state(THREAD).values["messages"] == messages


class LatestOnly(InMemorySaver):
    def put(self, config, checkpoint, metadata, new_versions):
        thread = config["configurable"]
        self.storage[thread["thread_id"]][thread["checkpoint_ns"]].clear()
        return super().put(config, checkpoint, metadata, new_versions)


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_saver_that_keeps_only_the_latest_checkpoint_loses_nothing(scripted, is_nested):
    def search(query: str) -> str:
        """Ask the keeper."""
        return interrupt(query)

    scripted([SEARCH, RIGHT, answer("41 metres")])
    graph = create_graph(checkpointer=None if is_nested else LatestOnly(), tools=[search])
    if is_nested:
        host = StateGraph(MessagesState).add_node("ask", graph).add_edge(START, "ask")
        graph = host.compile(LatestOnly())
    assert graph.invoke(INPUT, THREAD)["__interrupt__"]
    first = graph.invoke(Command(resume="It was lit in 1874."), THREAD)["messages"]
    assert [message.type for message in first] == ["human", "ai", "tool", "ai"]
    second = graph.invoke({"messages": [("user", "How tall?")]}, THREAD)["messages"]
    assert (second[:4], second[-1].text) == (first, "41 metres")


def test_removing_a_message_twice_does_not_end_the_thread(scripted):
    scripted([RIGHT])
    graph = create_graph(settings=Settings(trigger="never"), checkpointer=InMemorySaver())
    asked, answered = graph.invoke(INPUT, THREAD)["messages"]
    for _ in range(2):
        graph.update_state(THREAD, {"messages": [RemoveMessage(answered.id)]})
    assert graph.get_state(THREAD).values["messages"] == [asked]
