import asyncio
import subprocess
import sys
import threading
from dataclasses import dataclass
from typing import Any

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.runtime import get_runtime
from langgraph.types import Command, interrupt

from expseek import Settings, create_graph
from expseek.errors import InputError
from expseek.traces import read_trace
from tests.support.runs import INPUT, QUESTION, REPOSITORY, RIGHT, SEARCH, by_turn
from tests.support.scripted import CALM, answer, call, prompt_of, refusal

THREAD = {"configurable": {"thread_id": "1"}}


@tool
def almanac(page: int) -> str:
    """A page of events."""
    return "In 1874 the lighthouse was lit.\x00"


def host_of(graph, **options):
    return StateGraph(MessagesState, **options).add_node("x", graph).add_edge(START, "x").compile()


@pytest.mark.parametrize(
    "run",
    [
        lambda graph: graph.invoke(INPUT),
        lambda graph: asyncio.run(graph.ainvoke(INPUT)),
        lambda graph: list(graph.stream(INPUT, stream_mode="values"))[-1],
        lambda graph: graph.batch([INPUT] * 4)[-1],
        lambda graph: asyncio.run(graph.abatch([INPUT] * 4))[-1],
        lambda graph: host_of(graph).invoke(INPUT),
    ],
    ids=["invoke", "ainvoke", "stream", "batch", "abatch", "subgraph"],
)
def test_every_way_of_running_gives_ordinary_messages(scripted, run):
    scripted(by_turn(SEARCH, RIGHT))
    messages = run(create_graph(settings=Settings(trigger="always")))["messages"]
    assert [message.type for message in messages] == ["human", "ai", "tool", "human", "ai"]
    assert messages[1].tool_calls[0]["id"] == messages[2].tool_call_id
    assert messages[-1].content == "1874"


def test_async_runs_wait_for_the_model_together(scripted):
    everyone = threading.Barrier(24, timeout=30)
    scripted(lambda body: everyone.wait() is None or RIGHT)
    graph = create_graph(settings=Settings(trigger="never"))
    results = asyncio.run(graph.abatch([INPUT] * 24))
    assert len({result["run_id"] for result in results}) == 24


def test_building_a_graph_touches_nothing(home):
    nodes = create_graph().get_graph().nodes
    assert {"act", "observe", "guide", "answer_refine"} <= set(nodes)
    assert not home.exists()


def test_a_graph_built_before_a_fork_runs_after_it(scripted):
    """As under a server that loads its app once for all its workers."""
    scripted([RIGHT])
    code = f"""
import os
from expseek import create_graph
graph = create_graph()
if os.fork():
    os.wait()
else:
    print(graph.invoke({INPUT!r}, context={{"trigger": "never"}})["answer"])
"""
    ran = subprocess.run([sys.executable, "-c", code], cwd=REPOSITORY, capture_output=True)
    assert ran.stdout == b"1874\n", ran.stderr


def test_a_hosts_context_is_ignored_and_ours_is_used(scripted):
    @dataclass
    class HostContext:
        trigger: str

    script = scripted(by_turn(SEARCH, RIGHT))
    graph = create_graph()
    host_of(graph, context_schema=HostContext).invoke(INPUT, context=HostContext("always"))
    host_of(graph).invoke(INPUT, context={"trigger": "cron", "seed": "abc"})
    assert script.bodies["guide"] == []
    assert graph.invoke(INPUT, context={"band": "process=0:0.01"})["steps"][0]["guidance"]
    assert not graph.invoke(INPUT)["steps"][0]["guidance"]


@dataclass
class Tenant:
    user_id: str
    home: str = "tenant-a"
    trigger: str = "cron"


def graph_that_reads_its_context(scripted, seen):
    @tool
    def whose(runtime: ToolRuntime[Any]) -> str:
        """Whose run this is."""
        assert get_runtime().context is runtime.context
        seen.append(runtime.context)
        return "1874"

    scripted(by_turn(call("whose"), RIGHT))
    return create_graph(tools=[whose], settings=Settings(trigger="never"))


@pytest.mark.parametrize(
    "context",
    [{"home": "a"}, {"docs": "."}, {"model": "m", "seed": 1}, {"save_traces": False}, Tenant("a")],
)
def test_a_setting_that_cannot_change_for_one_run_is_refused(scripted, context, home):
    script = scripted([RIGHT])
    with pytest.raises(InputError, match=r"context: \w+ cannot change from run to run"):
        create_graph().invoke(INPUT, context=context)
    assert (script.bodies["agent"], home.exists()) == ([], False)


def test_a_bad_option_is_refused_in_one_line():
    with pytest.raises(InputError, match=r"^context: seed: .*integer$"):
        create_graph().invoke(INPUT, context={"seed": "abc"})


def test_other_keys_of_the_context_reach_the_tools(scripted):
    seen, connection = [], threading.Lock()
    graph = graph_that_reads_its_context(scripted, seen)
    context = {"user_id": "tenant-a", "db": connection, "seed": 7}
    assert graph.invoke(INPUT, context=context)["run"]["seed"] == 7
    asyncio.run(graph.ainvoke(INPUT, context=context))
    read = [(each.user_id, each["db"], each.get("absent", 1), "db" in each) for each in seen]
    assert read == [("tenant-a", connection, 1, True)] * 2


@pytest.mark.parametrize("context", [Tenant("a"), {"model": "m", "max_steps": 1}, "tenant-a"])
@pytest.mark.parametrize(
    "as_node",
    [
        lambda graph: graph,
        lambda graph: lambda state: graph.invoke(state),
        lambda graph: lambda state: graph.invoke(state, {"configurable": {"mine": 1}}),
    ],
)
def test_a_parents_context_is_never_refused_and_reaches_the_tools(scripted, context, as_node):
    seen = []
    host = host_of(as_node(graph_that_reads_its_context(scripted, seen)))
    assert host.invoke(INPUT, context=context)["messages"][-1].content == "1874"
    assert seen == [context]


def test_a_graph_in_a_tool_of_another_takes_none_of_its_options():
    inner = create_graph(model=GenericFakeChatModel(messages=iter([RIGHT] * 3)), tools=[])

    def research() -> str:
        """Research."""
        return str(inner.invoke(INPUT, context=None)["run"]["options"]["max_steps"])

    model = GenericFakeChatModel(messages=iter([call("research"), answer("30")]))
    outer = create_graph(model=model, tools=[research], settings=Settings(trigger="never"))
    assert outer.invoke(INPUT, context={"max_steps": 5})["steps"][0]["observation"] == "30"


@pytest.mark.parametrize(("passes_config", "steps"), [(False, 21), (True, 11)])
def test_a_long_run_inside_a_tool(scripted, passes_config, steps):
    """A tool's config carries a recursion limit of 25, which then budgets the steps."""
    replies = by_turn(*(call(query=f"Tarnholm {number}") for number in range(20)), RIGHT)
    script = scripted(lambda body: RIGHT if "best answer" in prompt_of(body) else replies(body))
    graph = create_graph(settings=Settings(trigger="never"))

    @tool
    def research(question: str, config: RunnableConfig) -> str:
        """Research."""
        asked = {"messages": [("user", question)]}
        return graph.invoke(asked, config if passes_config else None)["answer"]

    asking = AIMessage("", tool_calls=[{"name": "research", "args": {"question": "?"}, "id": "1"}])
    result = host_of(ToolNode([research])).invoke({"messages": [asking]})
    assert result["messages"][-1].content == "1874"
    assert len(script.bodies["agent"]) == steps


@pytest.mark.parametrize("limit", range(4, 12))
def test_a_low_recursion_limit_is_a_step_budget(scripted, limit):
    numbers = iter(range(99))
    scripted(lambda body: call(query=f"Tarnholm {next(numbers)}"))
    graph = create_graph(settings=Settings(trigger="always"))
    assert graph.invoke(INPUT, {"recursion_limit": limit})["stop_reason"] == "max_steps"


def test_turns_of_a_thread_see_earlier_answers_and_have_their_own_steps(scripted):
    script = scripted([answer("1066"), SEARCH, RIGHT, SEARCH, answer("41 metres")])
    graph = create_graph(checkpointer=InMemorySaver())
    first = graph.invoke({"messages": [("system", "Be terse."), ("user", QUESTION)]}, THREAD)
    blocks = [{"type": "text", "text": "How tall is it?"}]
    second = graph.invoke({"messages": [("user", blocks)]}, THREAD)
    system, *rest = (message["content"] for message in script.bodies["agent"][3]["messages"])
    assert system.endswith("Be terse.")
    assert rest == [QUESTION, "<answer>1874</answer>", "How tall is it?"]
    assert [step["index"] for step in second["steps"]] == [0, 1]
    assert second["usage"]["model_calls"] == 2
    assert second["run_id"] != first["run_id"]
    assert second["messages"][-1].content == "41 metres"


def test_going_back_to_a_checkpoint_decides_alike_and_keeps_the_first_trace(scripted, home):
    scripted(by_turn((SEARCH, 0.5), RIGHT))
    graph = create_graph(settings=Settings(band="process=0:1"), checkpointer=InMemorySaver())
    first = graph.invoke(INPUT, THREAD)
    saved = (home / "traces" / f"{first['run_id']}.jsonl").read_bytes()
    earlier = next(state for state in graph.get_state_history(THREAD) if state.next == ("observe",))
    second = graph.invoke(None, earlier.config)
    assert second["steps"][0]["gate"] == first["steps"][0]["gate"]
    assert (home / "traces" / f"{first['run_id']}.jsonl").read_bytes() == saved
    fork = read_trace(home / "traces" / f"{second['run_id']}.jsonl")
    assert (fork["forked_from"], fork["answer"]) == (first["run_id"], "1874")
    assert all(step["tokens"] for step in fork["steps"])


@pytest.mark.parametrize("wrap", [lambda chat: chat, lambda chat: chat.bind(n=1).with_retry()])
def test_a_callers_openai_model_is_measured_under_a_token_stream(scripted, wrap):
    script = scripted([call("almanac", page=3), RIGHT])
    chat = ChatOpenAI(model="agent", base_url=script.url, api_key="k", temperature=0.9)
    graph = create_graph(model=wrap(chat), tools=[almanac])
    events = list(graph.stream(INPUT, stream_mode=["messages", "values"]))
    streamed = [event[0].content for mode, event in events if mode == "messages"]
    assert streamed == ["I should look.", "In 1874 the lighthouse was lit.", "1874"]
    assert events[-1][1]["steps"][0]["entropy"] == pytest.approx(CALM, abs=1e-5)
    assert script.bodies["agent"][0]["temperature"] == 0.9
    assert 'almanac(page: {"type": "integer"}): A page of events.' in script.prompts("agent")[0]


@pytest.mark.parametrize("wrap", [lambda chat: chat, lambda chat: chat.with_config(tags=["a"])])
@pytest.mark.parametrize(("status", "expected"), [(400, "1874"), (500, "1911")])
def test_a_fallback_serves_in_an_outage_only_and_gets_none_of_our_fields(
    scripted, wrap, status, expected
):
    script = scripted(
        lambda body: refusal(status, "no logprobs") if "logprobs" in body else RIGHT,
        spare=[answer("1911")],
    )
    first, spare = (
        ChatOpenAI(model=name, base_url=script.url, api_key="k", max_retries=0)
        for name in ("agent", "spare")
    )
    graph = create_graph(model=wrap(first.with_fallbacks([spare])))
    assert graph.invoke(INPUT, context={"trigger": "never", "seed": 1})["answer"] == expected
    (sent,) = script.bodies["spare"]
    assert not sent.keys() & {"logprobs", "seed"}


def test_a_hosts_callback_finds_logprobs_in_their_usual_shape(scripted):
    seen = []

    class Reader(BaseCallbackHandler):
        def on_llm_end(self, response, **_):
            seen.append(response.generations[0][0].message.response_metadata["logprobs"]["content"])

    script = scripted([RIGHT])
    for asks in (None, True):
        chat = ChatOpenAI(model="agent", base_url=script.url, api_key="k", logprobs=asks)
        graph = create_graph(model=chat, settings=Settings(trigger="never"))
        assert graph.invoke(INPUT, {"callbacks": [Reader()]})["steps"][0]["entropy"]
    assert ["".join(each["token"] for each in tokens) for tokens in seen] == ["", RIGHT]


def test_any_chat_model_and_plain_functions_serve():
    def broken(query: str) -> str:
        """Always fails."""
        raise RuntimeError("out of order")

    replies = [call("broken", query="x"), "Try the almanac.", call("almanac", page=3), RIGHT]
    model = GenericFakeChatModel(messages=iter(replies))
    result = create_graph(model=model, tools=[broken, almanac]).invoke(INPUT)
    assert "out of order" in result["steps"][0]["observation"]
    assert result["steps"][0]["guidance"]["text"] == "Try the almanac."
    assert result["citations"] == [
        {"source": "almanac", "quote": "In 1874 the lighthouse was lit."}
    ]


def test_an_async_only_tool_runs_on_the_callers_loop(scripted):
    loops = []

    @tool
    async def lookup(query: str) -> str:
        """Look."""
        loops.append(asyncio.get_running_loop())
        return "1874"

    async def run():
        await graph.ainvoke(INPUT)
        return asyncio.get_running_loop()

    scripted(by_turn(call("lookup", query="x"), RIGHT))
    graph = create_graph(tools=[lookup])
    assert [asyncio.run(run())] == loops
    assert graph.invoke(INPUT)["steps"][0]["observation"] == "1874"


def test_a_callers_tool_results_arrive_whole(scripted):
    class Files(BaseTool):
        name: str = "files"
        description: str = "List files."

        def _run(self):
            raise NotImplementedError

        async def _arun(self):
            return [{"type": "file", "name": f"report-{number}.txt"} for number in range(90)]

    model = GenericFakeChatModel(messages=iter([call("files"), answer("report-89.txt")]))
    result = create_graph(model=model, tools=[Files()]).invoke(INPUT)
    assert result["steps"][0]["observation"].count("report-") == 90


@pytest.mark.parametrize(
    "refused",
    ["x" * 100_001, [{"type": "text", "text": "?"}, {"type": "image", "base64": "AAAA"}]],
    ids=["huge", "corrupt image"],
)
def test_a_refused_turn_does_not_end_the_thread(scripted, refused):
    script = scripted([SEARCH, RIGHT])
    graph = create_graph(checkpointer=InMemorySaver())
    with pytest.raises(InputError):
        graph.invoke({"messages": [("user", refused)]}, THREAD)
    assert graph.invoke(INPUT, THREAD)["answer"] == "1874"
    assert script.bodies["agent"][0]["messages"][-1]["content"] == QUESTION


def test_a_tool_may_interrupt(scripted):
    @tool
    def ask_keeper(query: str) -> str:
        """Ask a person."""
        return interrupt(query)

    scripted([call("ask_keeper", query="When?"), RIGHT])
    graph = create_graph(tools=[ask_keeper], checkpointer=InMemorySaver())
    assert graph.invoke(INPUT, THREAD)["__interrupt__"][0].value == "When?"
    assert graph.invoke(Command(resume="1874"), THREAD)["steps"][0]["observation"] == "1874"


@pytest.mark.parametrize("messages", [[], [("user", " ")], [("user", "x" * 100_001)]])
def test_a_missing_or_huge_question_is_refused(messages):
    with pytest.raises(InputError, match="the question is"):
        create_graph().invoke({"messages": messages})


def test_a_parents_context_that_is_passed_on_reaches_the_tools_and_sets_nothing(scripted):
    def who(runtime: ToolRuntime) -> str:
        """Say who asks."""
        return f"{runtime.context['user_id']} with {runtime.context['model']}"

    def research(state, runtime):
        return {"messages": graph.invoke(state, context=runtime.context)["messages"]}

    scripted([call("who"), answer("Ada")])
    graph = create_graph(tools=[who])
    host = StateGraph(MessagesState).add_node(research).add_edge(START, "research").compile()
    context = {"model": "theirs", "user_id": "Ada", "max_steps": 1, "seed": "any"}
    messages = host.invoke(INPUT, context=context)["messages"]
    assert [message.text for message in messages[-2:]] == ["Ada with theirs", "Ada"]
