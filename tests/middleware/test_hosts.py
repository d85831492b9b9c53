import asyncio
import pickle
import subprocess
import sys
import threading

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
)
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from expseek import Settings
from expseek.errors import InputError
from expseek.middleware import ExperienceMiddleware
from tests.support.native import guided_agent, looks, lookup, says
from tests.support.runs import INPUT, QUESTION, REPOSITORY, by_turn
from tests.support.scripted import CALM, completion, prompt_of, refusal

THREAD = {"configurable": {"thread_id": "1"}}
ALWAYS = {"trigger": "always"}


class Lit(BaseModel):
    year: int


@pytest.mark.parametrize("is_async", [False, True])
def test_a_token_stream_has_the_agents_words_alone_and_is_measured(scripted, is_async):
    script = scripted([looks("lit", text="Looking."), says("1874")])
    agent = guided_agent(script, settings=ALWAYS)
    modes = {"stream_mode": ["messages", "values"]}

    async def collect():
        return [event async for event in agent.astream(INPUT, **modes)]

    events = asyncio.run(collect()) if is_async else list(agent.stream(INPUT, **modes))
    chunks = [event[0] for mode, event in events if mode == "messages"]
    assert "".join(chunk.text for chunk in chunks if chunk.type != "tool") == "Looking.1874"
    assert all(body["stream"] for body in script.bodies["agent"])
    steps = events[-1][1]["steps"]
    assert [step["entropy"] for step in steps] == pytest.approx([CALM, CALM], abs=1e-5)
    assert steps[0]["guidance"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_providers_subclass_still_gets_its_typed_response(scripted, is_async):
    class Provider(ChatOpenAI):
        def _create_chat_result(self, response, generation_info=None):
            result = super()._create_chat_result(response, generation_info)
            result.generations[0].message.name = response.choices[0].message.speaker
            return result

    script = scripted([completion("In 1874.", speaker="keeper")])
    chat = Provider(model="agent", base_url=script.url, api_key="k", include_response_headers=True)
    middleware = ExperienceMiddleware(settings=Settings(trigger="never"))
    agent = create_agent(chat, middleware=[middleware])
    result = asyncio.run(agent.ainvoke(INPUT)) if is_async else agent.invoke(INPUT)
    reply = result["messages"][-1]
    assert (reply.text, reply.name) == ("In 1874.", "keeper")
    assert reply.response_metadata["headers"]["content-type"] == "application/json"
    assert result["steps"][0]["entropy"] == pytest.approx(CALM, abs=1e-5)
    assert "logprobs" not in reply.response_metadata


@pytest.mark.parametrize("is_async", [False, True])
def test_concurrent_runs_wait_together_and_stay_apart(scripted, is_async):
    everyone = threading.Barrier(12, timeout=60)

    def reply(body):
        everyone.wait()
        return by_turn(looks(body["messages"][1]["content"]), says("1874"))

    agent = guided_agent(scripted(reply))
    asked = [{"messages": [("user", f"Q{number}")]} for number in range(12)]
    config = {"max_concurrency": 12}
    results = asyncio.run(agent.abatch(asked)) if is_async else agent.batch(asked, config)
    assert len({result["run_id"] for result in results}) == 12
    for number, result in enumerate(results):
        assert result["steps"][0]["observation"].startswith(f"On Q{number}:")
        assert result["usage"]["model_calls"] == 2


def test_cancelling_a_run_cancels_its_model_call():
    async def run():
        started, cancelled = asyncio.Event(), asyncio.Event()

        class Hanging(GenericFakeChatModel):
            async def _agenerate(self, *_, **__):
                started.set()
                try:
                    await asyncio.Event().wait()
                finally:
                    cancelled.set()

        agent = create_agent(Hanging(messages=iter([])), middleware=[ExperienceMiddleware()])
        task = asyncio.create_task(agent.ainvoke(INPUT))
        await started.wait()
        task.cancel()
        return await cancelled.wait()

    assert asyncio.run(asyncio.wait_for(run(), 60))


def test_each_turn_of_a_thread_is_a_run(scripted, home):
    script = scripted([says("1911"), looks("lit"), says("1874"), looks("tall"), says("1874")])
    agent = guided_agent(script, checkpointer=InMemorySaver())
    first = agent.invoke(INPUT, THREAD)
    second = agent.invoke({"messages": [("user", "Sure?")]}, THREAD)
    assert (len(first["steps"]), len(second["steps"])) == (3, 2)
    assert second["usage"]["model_calls"] == 2
    turns = agent.get_state(THREAD).values["run"]["earlier_turns"]
    assert turns == [{"question": QUESTION, "images": [], "answer": "1874"}]
    assert len(list(home.glob("traces/*.jsonl"))) == 2


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize(
    ("strategy", "gives"),
    [
        (ToolStrategy, lambda year: says(None, ("Lit", {"year": year}))),
        (ProviderStrategy, lambda year: says(f'{{"year": {year}}}')),
    ],
)
def test_a_structured_answer_is_refined_or_stands(scripted, strategy, gives, fails):
    script = scripted([looks("lit"), gives(1911), refusal(500, "down") if fails else gives(1874)])
    result = guided_agent(script, response_format=strategy(Lit)).invoke(INPUT)
    year = 1911 if fails else 1874
    assert (result["structured_response"], result["answer"]) == (Lit(year=year), str(year))
    assert str(year) in result["messages"][-1].text
    assert "<guidance>" in script.bodies["agent"][2]["messages"][-1]["content"]


def test_a_tool_may_return_the_answer_directly(scripted):
    direct = tool(return_direct=True)(lookup)
    result = guided_agent(scripted([looks("lit")]), [direct], settings=ALWAYS).invoke(INPUT)
    assert result["answer"] == result["messages"][-1].text == lookup("lit")
    assert (result["messages"][-1].type, result["stop_reason"]) == ("tool", "answer")


def test_a_reviewed_call_is_traced_as_it_was_made(scripted, home):
    script = scripted([looks("nothing"), says("1874")])
    review = HumanInTheLoopMiddleware({"lookup": True})
    agent = guided_agent(script, others=[review], checkpointer=InMemorySaver())
    assert agent.invoke(INPUT, THREAD)["__interrupt__"]
    edit = {"type": "edit", "edited_action": {"name": "lookup", "args": {"query": "lit"}}}
    result = agent.invoke(Command(resume={"decisions": [edit]}), THREAD)
    assert "On lit" in result["steps"][0]["observation"]
    assert len(script.bodies["agent"]) == 2
    assert len(list(home.glob("traces/*.jsonl"))) == 1


def test_checkpoints_hold_a_step_a_few_times_however_long_the_run(scripted):
    def copies_of_the_first_step(steps):
        script = scripted([*(looks(f"page {n}") for n in range(steps - 1)), says("1874")])
        saver = InMemorySaver()
        agent = guided_agent(script, settings={"trigger": "never"}, checkpointer=saver)
        result = agent.invoke(INPUT, THREAD | {"recursion_limit": 100})
        assert result["steps"] == agent.get_state(THREAD).values["steps"]
        writes = [write for each in saver.writes.values() for write in each.values()]
        stored = [value for _, channel, value, _ in writes if channel == "steps"]
        stored += [value for key, value in saver.blobs.items() if key[2] == "steps"]
        return sum(b"On page 0" in pickle.dumps(value) for value in stored)

    assert copies_of_the_first_step(12) == copies_of_the_first_step(3) > 0


@pytest.mark.parametrize("k", [None, 20])
def test_logprobs_that_the_caller_asks_for_stay_on_the_message(scripted, k):
    script = scripted([says("1874")])
    chat = ChatOpenAI(
        model="agent", base_url=script.url, api_key="k", logprobs=True, top_logprobs=k
    )
    middleware = ExperienceMiddleware(settings=Settings(trigger="never"))
    result = create_agent(chat, middleware=[middleware]).invoke(INPUT)
    sent = completion("1874")["choices"][0]["logprobs"]
    assert result["messages"][-1].response_metadata["logprobs"] == sent
    assert result["steps"][0]["entropy"] == pytest.approx(CALM, abs=1e-5)


def test_a_cached_reply_is_measured_again(scripted):
    script = scripted([says("1874")])
    chat = ChatOpenAI(model="agent", base_url=script.url, api_key="k", cache=InMemoryCache())
    middleware = ExperienceMiddleware(settings=Settings(trigger="never"))
    agent = create_agent(chat, middleware=[middleware])
    entropies = [agent.invoke(INPUT)["steps"][0]["entropy"] for _ in range(2)]
    assert entropies == pytest.approx([CALM, CALM], abs=1e-5)
    assert len(script.bodies["agent"]) == 1


@pytest.mark.parametrize("is_async", [False, True])
def test_refused_logprobs_do_not_hand_the_agent_to_its_fallback(scripted, is_async):
    script = scripted(
        lambda body: refusal(400, "no logprobs") if "logprobs" in body else says("1874"),
        spare=[says("1911")],
    )
    fallback = ModelFallbackMiddleware(ChatOpenAI(model="spare", base_url=script.url, api_key="k"))
    agent = guided_agent(script, settings={"trigger": "never"}, others=[fallback])
    for _ in range(2):
        result = asyncio.run(agent.ainvoke(INPUT)) if is_async else agent.invoke(INPUT)
        assert [message.text for message in result["messages"]] == [QUESTION, "1874"]
    assert len(script.bodies["spare"]) == 1


@pytest.mark.parametrize(
    ("before", "answer", "last"),
    [([], "", "Sorry."), ([looks("lit")], "", "Sorry."), ([says("1911")], "1911", "1911")],
)
def test_a_notice_that_retries_failed_is_no_answer(scripted, before, answer, last):
    script = scripted([*before, refusal(500, "down")])
    retry = ModelRetryMiddleware(max_retries=1, initial_delay=0, on_failure=lambda _: "Sorry.")
    result = guided_agent(script, others=[retry]).invoke(INPUT)
    assert (result["answer"], result["stop_reason"]) == (answer, "model_error")
    assert (result["messages"][-1].text, len(result["steps"])) == (last, len(before))


def test_a_retry_that_succeeds_is_an_ordinary_step(scripted):
    script = scripted([looks("lit"), refusal(500, "down"), says("1874")])
    result = guided_agent(script, others=[ModelRetryMiddleware(initial_delay=0)]).invoke(INPUT)
    assert (result["answer"], result["stop_reason"]) == ("1874", "answer")


def test_a_hosts_own_values_under_our_names_are_not_overwritten(scripted):
    class Planned(AgentState):
        steps: list[str]
        run_id: str

    agent = guided_agent(scripted([says("1874")]), state_schema=Planned)
    with pytest.raises(InputError, match="overwrite steps, run_id"):
        agent.invoke(INPUT | {"steps": ["plan"], "run_id": "mine"})


def test_a_hosts_own_limit_leaves_the_doubted_answer_standing(scripted):
    limit = ModelCallLimitMiddleware(run_limit=2)
    result = guided_agent(scripted([says("1911"), looks("lit")]), others=[limit]).invoke(INPUT)
    assert (result["messages"][-1].text, result["stop_reason"]) == ("1911", "max_steps")


def test_a_question_that_cannot_be_guided_still_reaches_the_agent(scripted, home):
    script = scripted([says("Too long.")])
    result = guided_agent(script).invoke({"messages": [("user", "x" * 100_001)]})
    assert (result["messages"][-1].text, result["steps"]) == ("Too long.", [])
    assert "guidance" not in prompt_of(script.bodies["agent"][0])


def test_an_image_address_is_passed_on_and_not_fetched(scripted, serve):
    site, script = serve(lambda request: b""), scripted([says("A lighthouse.")])
    picture = {"type": "image_url", "image_url": {"url": f"{site.url}/a.png"}}
    agent = guided_agent(
        script, settings={"trigger": "never", "web": True, "allow_host": site.host}
    )
    asked = {"messages": [("user", [{"type": "text", "text": "What is it?"}, picture])]}
    assert agent.invoke(asked)["answer"] == "A lighthouse."
    assert picture in script.bodies["agent"][0]["messages"][-1]["content"]
    assert not site.requests


def test_without_langchain_the_error_names_the_extra():
    code = "import sys; sys.modules['langchain'] = None; import expseek.middleware"
    ran = subprocess.run([sys.executable, "-c", code], cwd=REPOSITORY, capture_output=True)
    assert b'pip install ".[middleware]"' in ran.stderr.splitlines()[-1]
