import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from expseek import Settings, create_graph
from expseek.traces import read_trace
from tests.support.runs import INPUT, RIGHT, SEARCH, by_turn, triggers
from tests.support.scripted import answer

THREAD = {"configurable": {"thread_id": "1"}}
OFFERED = "Check the date in the source."


def shown(result):
    return result["__interrupt__"][0].value


@pytest.mark.parametrize(
    ("choice", "given"), [(True, OFFERED), ("", OFFERED), (False, None), ("Mine.", "Mine.")]
)
def test_guidance_is_accepted_dropped_or_replaced_with_no_call_repeated(
    scripted, home, choice, given
):
    script = scripted([SEARCH, RIGHT])
    graph = create_graph(checkpointer=InMemorySaver())
    options = {"step": True, "band": "process=0:0.01"}
    pause = shown(graph.invoke(INPUT, THREAD, context=options))
    assert (pause["step"], pause["gate"]["fired"], pause["guidance"]["text"]) == (1, True, OFFERED)
    assert shown(graph.invoke(Command(resume=choice), THREAD))["answer"] == "1874"
    result = graph.invoke(Command(resume=True), THREAD)

    assert (len(script.bodies["agent"]), len(script.bodies["guide"])) == (2, 1)
    heard = script.bodies["agent"][1]["messages"][-1]["content"]
    assert (f"<guidance>{given}" in heard) if given else ("<guidance>" not in heard)
    said = [message.text for message in result["messages"] if message.name == "expseek_guide"]
    assert said == ([given] if given else [])
    (path,) = home.glob("traces/*.jsonl")
    assert read_trace(path)["steps"][0]["guidance"] == result["steps"][0]["guidance"]


def test_a_calm_answer_can_be_sent_back_and_a_run_keeps_its_options(scripted):
    scripted([answer("1911"), SEARCH, RIGHT])
    graph = create_graph(checkpointer=InMemorySaver())
    graph.invoke(INPUT, THREAD, context={"step": True, "trigger": "never"})
    for bad in (7, "x" * 10_001):
        assert shown(graph.invoke(Command(resume=bad), THREAD))["problem"]
    result = graph.invoke(Command(resume="Search first."), THREAD, context={"step": False})
    assert (result["answer"], result["steps"][0]["guidance"]["by"]) == ("1874", "user")
    assert triggers(result) == [("never", False)] * 3
    assert "__interrupt__" not in graph.invoke(INPUT, THREAD)


def test_a_judge_is_asked_once_for_each_paused_gate(scripted):
    script = scripted(by_turn(SEARCH, RIGHT), judge=["no"])
    settings = Settings(trigger="judge", judge_model="judge")
    graph = create_graph(settings=settings, checkpointer=InMemorySaver())
    assert shown(graph.invoke(INPUT, THREAD, context={"step": True}))["gate"]["trigger"] == "judge"
    graph.invoke(Command(resume=True), THREAD)
    assert graph.invoke(Command(resume=True), THREAD)["answer"] == "1874"
    assert len(script.bodies["judge"]) == 2


def test_the_pause_reaches_an_embedding_graph(scripted):
    script = scripted([SEARCH, RIGHT])
    graph = create_graph()

    def research(state):
        return {"messages": graph.invoke(state, context={"step": True})["messages"][-1:]}

    builder = StateGraph(MessagesState).add_node(research).add_edge(START, "research")
    host = builder.compile(InMemorySaver())
    assert shown(host.invoke(INPUT, THREAD))["step"] == 1
    assert shown(host.invoke(Command(resume="Mine."), THREAD))["step"] == 2
    assert host.invoke(Command(resume=True), THREAD)["messages"][-1].text == "1874"
    assert len(script.bodies["agent"]) == 2
    assert "<guidance>Mine." in script.prompts("agent")[1]
