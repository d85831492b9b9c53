"""A host's agent greets, calls tools of its own, garbles a call and has its words redacted."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware
from langchain_openai import ChatOpenAI

from expseek import Settings
from expseek.middleware import ExperienceMiddleware
from tests.support.native import guided_agent, looks, says
from tests.support.runs import INPUT
from tests.support.scripted import CALM, completion

ADDRESS = "keeper@skarrow.example"


def show_setting(name: str) -> str:
    """Show the value of a server setting."""
    return "4MB"


def asks(text):
    return {"messages": [("user", text)]}


def stored(home):
    return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file()).decode(
        errors="replace"
    )


@pytest.mark.parametrize(
    ("said", "reply"),
    [
        ("Hi", "Hello! How can I help you today?"),
        ("Thanks, that is all.", "You are welcome."),
        ("Translate 'good morning' into French.", "Bonjour"),
        ("Hi", "Hello! I am here 24/7."),
        ("Write a loop that counts to ten.", "for i in range(1, 11): print(i)"),
    ],
)
def test_a_turn_that_needs_no_source_takes_one_call(scripted, said, reply):
    script = scripted([says(reply)])
    result = guided_agent(script).invoke(asks(said))
    assert [message.text for message in result["messages"]] == [said, reply]
    assert result["usage"]["model_calls"] == 1


@pytest.mark.parametrize(
    "reply", ["4MB", "It is 4 MB.", "Done.", "work_mem is set to 4MB on this server."]
)
def test_a_tools_arguments_say_what_its_result_is_about(scripted, reply):
    script = scripted([says(None, ("show_setting", {"name": "work_mem"})), says(reply)])
    result = guided_agent(script, [show_setting]).invoke(asks("What is work_mem?"))
    assert (result["answer"], result["usage"]["model_calls"]) == (reply, 2)
    assert result["supported"] is not False


def test_an_invented_figure_is_doubted_by_a_guide_that_knows_the_hosts_tools(scripted):
    shows = says(None, ("show_setting", {"name": "work_mem"}))
    script = scripted([shows, says("64MB"), says("4MB")])
    result = guided_agent(script, [show_setting]).invoke(asks("What is work_mem?"))
    assert result["answer"] == "4MB"
    (asked,) = script.prompts("guide")
    assert "show_setting(name): Show the value of a server setting." in asked
    assert "mentions: work" not in asked


def test_a_figure_from_memory_is_doubted_where_a_tool_could_have_given_it(scripted):
    script = scripted([says("The lighthouse was first lit in 1066."), looks("lit"), says("1874")])
    assert guided_agent(script).invoke(INPUT)["answer"] == "1874"


def test_advice_is_never_the_answer(scripted):
    told = "Check the date in the source."
    script = scripted([looks("nothing"), says(told), looks("lit"), says("1874")])
    result = guided_agent(script).invoke(INPUT)
    assert result["steps"][0]["guidance"]["text"] == told
    assert result["answer"] == result["messages"][-1].text == "1874"


def garbled(body):
    function = {"name": "lookup", "arguments": '{"query": "Tern'}
    return completion(
        None, None, tool_calls=[{"id": "c1", "type": "function", "function": function}]
    ) | {"id": str(len(body["messages"]))}


@pytest.mark.parametrize("is_async", [False, True])
def test_a_garbled_call_is_explained_and_the_agent_goes_on(scripted, is_async):
    script = scripted([garbled, looks("Tern"), says("1874")])
    agent = guided_agent(script, settings={"trigger": "never"})
    result = asyncio.run(agent.ainvoke(INPUT)) if is_async else agent.invoke(INPUT)
    assert (result["answer"], result["stop_reason"]) == ("1874", "answer")
    *_, made, told = script.bodies["agent"][1]["messages"]
    assert told["tool_call_id"] == made["tool_calls"][0]["id"]
    assert "malformed" in told["content"]
    assert made["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize("reply", [garbled, says("")])
def test_a_model_that_stays_unreadable_is_stopped(scripted, reply):
    script = scripted([reply])
    result = guided_agent(script, settings={"trigger": "never"}).invoke(INPUT)
    assert (result["stop_reason"], len(script.bodies["agent"])) == ("unreadable", 3)


@pytest.mark.parametrize("trigger", ["never", "always"])
@pytest.mark.parametrize("ours_first", [True, False])
def test_the_trace_holds_only_what_the_host_let_through(scripted, home, ours_first, trigger):
    def find(query: str) -> str:
        """Find a person."""
        return f"The keeper is at {ADDRESS}."

    finds = says(f"I will look for {ADDRESS}.", ("find", {"query": "keeper"}))
    script = scripted([finds, says(f"Write to {ADDRESS}.")])
    redaction = PIIMiddleware("email", apply_to_output=True, apply_to_tool_results=True)
    ours = ExperienceMiddleware(settings=Settings(trigger=trigger))
    chat = ChatOpenAI(model="agent", base_url=script.url, api_key="k")
    order = [ours, redaction] if ours_first else [redaction, ours]
    result = create_agent(chat, [find], middleware=order).invoke(asks(f"Is {ADDRESS} right?"))
    assert result["answer"] == "Write to [REDACTED_EMAIL]."
    assert result["steps"][-1]["entropy"] == pytest.approx(CALM, abs=1e-5)
    assert "REDACTED_EMAIL" in stored(home)
    assert "skarrow.ex" not in stored(home).replace('","', "")
