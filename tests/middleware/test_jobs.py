"""`learn` and `eval` on the user's own agent."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRetryMiddleware, before_model
from langchain.tools import ToolRuntime
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from expseek import ExpseekError, Settings, evaluate, learn
from expseek.middleware import ExperienceMiddleware
from expseek.traces import TraceStore, read_trace
from tests.support.native import guided_agent, looks, lookup, says
from tests.support.school import Teacher
from tests.support.scripted import UNSURE, prompt_of, refusal

TASKS = [{"question": "When was the lighthouse first lit?", "answer": "1874"}]
HELD_OUT = [{"question": "In which year did the lamp first shine?", "answer": "1874"}]
APP = '''
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from expseek.middleware import ExperienceMiddleware

def lookup(query: str) -> str:
    """Look a fact up."""
    print("looking")
    return "It was lit in 1874."

chat = ChatOpenAI(model="agent", api_key="k", temperature=0)
agent = create_agent(chat, [lookup], middleware=[ExperienceMiddleware()])
plain = create_agent(chat, [lookup])
'''


def needs_help(body):
    if len(body["messages"]) == 2:
        return looks("lit")
    is_helped = re.search("Mind the dates|Check the date", prompt_of(body))
    return says("1874") if is_helped else says("1911", entropy=UNSURE)


@pytest.fixture
def script(scripted, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    script = scripted(needs_help, Teacher())
    monkeypatch.delenv("EXPSEEK_MODEL")
    Path("app.py").write_text(APP)
    Path("tasks.csv").write_text("question,answer\nWhen was the lighthouse first lit?,1874")
    return script


def accuracies(report):
    return {name: arm["accuracy"] for name, arm in report["arms"].items()}


def test_each_arm_reaches_the_middleware_and_its_runs_are_the_jobs(script, cli, home):
    command = ("eval", "tasks.csv", "--agent", "app.py:agent", "--arms", "none,always", "--json")
    report = cli(*command).json
    assert accuracies(report) == {"none": 0, "always": 1}
    [saved] = Path(report["traces"]).glob("always/*.jsonl")
    assert read_trace(saved)["run"]["model"] == "agent"
    assert not list(home.glob("traces/*.jsonl"))
    first_steps = [body for body in script.bodies["agent"] if len(body["messages"]) == 2]
    assert [body["temperature"] for body in first_steps] == [0, 0]
    assert first_steps[0]["seed"] == first_steps[1]["seed"]


def test_it_learns_through_a_draft_into_the_middlewares_own_home(script, home, tmp_path):
    agent = guided_agent(script, settings={"home": tmp_path / "app", "trigger": "never"})
    report = learn(TASKS, agent=agent, rollouts=2, validate=HELD_OUT)
    validation = report["validation"]
    assert (validation["current"]["accuracy"], validation["proposed"]["accuracy"]) == (0, 1)
    assert (report["calibration_by_model"].keys(), home.exists()) == ({"agent"}, False)
    assert {body.get("temperature") for body in script.bodies["agent"][:4]} == {0.7}
    assert accuracies(evaluate(HELD_OUT, agent=agent, arms=["unlearned", "full"])) == {
        "unlearned": 0,
        "full": 1,
    }
    result = agent.invoke({"messages": [("user", HELD_OUT[0]["question"])]})
    assert result["answer"] == "1874"
    assert TraceStore(tmp_path / "app" / "traces").get(result["run_id"])
    assert "seed" not in script.bodies["agent"][-1]


def test_the_jobs_arguments_outrank_the_middlewares_settings(script, home, tmp_path):
    agent = guided_agent(script, settings={"home": tmp_path / "app", "trigger": "never"})
    report = evaluate(TASKS, agent=agent, settings=Settings(home=home, trigger="entropy"))
    assert accuracies(report) == {"none": 0, "full": 1}
    assert Path(report["traces"]).is_relative_to(home)


def test_its_own_model_is_the_guide_and_judge_by_default(script, monkeypatch):
    monkeypatch.delenv("EXPSEEK_GUIDE_MODEL")
    teacher = Teacher()
    script.replies["agent"] = lambda body: (needs_help if body.get("tools") else teacher)(body)
    agent = guided_agent(script)
    report = learn(TASKS, agent=agent, rollouts=1)
    assert (report["judge"]["model"], report["entries"]["experience"]) == ("agent", 1)
    assert learn(TASKS, agent=agent, rollouts=1)["usage"]["model_calls"] == 0


def test_a_changed_agent_is_run_again(script, cli):
    def replayed(**options):
        report = learn(TASKS, agent=guided_agent(script, **options), rollouts=1, only="banks")
        return report["replayed"]["rollouts"]

    assert [replayed(), replayed(), replayed(system_prompt="Be terse.")] == [0, 1, 0]
    command = ("learn", "tasks.csv", "--agent", "app.py:agent", "--only", "banks", "--json")
    counts = [cli(*command).json["replayed"]["rollouts"] for _ in range(2)]
    Path("app.py").write_text(APP.replace("It was", "It got"))
    assert [*counts, cli(*command).json["replayed"]["rollouts"]] == [0, 5, 0]


@tool("lookup")
async def async_lookup(query: str) -> str:
    """Look a fact up."""
    return lookup(query)


@before_model
async def async_hook(state, runtime):
    return None


@pytest.mark.parametrize(
    "options",
    [{"tools": [async_lookup]}, {"others": [async_hook]}, {"others": [ModelRetryMiddleware()]}],
)
def test_agents_of_other_makes_run(script, options):
    report = evaluate(TASKS, agent=guided_agent(script, **options), arms="none,always", rollouts=3)
    assert accuracies(report) == {"none": 0, "always": 1}
    assert report["usage"]["model_calls"] >= len(script.bodies["agent"])


def test_a_bound_context_is_passed_and_the_checkpointer_is_left_alone(script):
    @dataclass
    class Context:
        year: int

    @tool("lookup")
    def dated(query: str, runtime: ToolRuntime[Context]) -> str:
        """Look a fact up."""
        return f"lit in {runtime.context.year}"

    saver = InMemorySaver()
    agent = guided_agent(script, [dated], checkpointer=saver, context_schema=Context)
    evaluate(TASKS, agent=agent.bind(context=Context(1066)), arms="none")
    assert "lit in 1066" in script.prompts("agent")[-1]
    assert not list(saver.list(None))


def test_an_agent_that_never_answers_is_stopped_at_the_limit(script):
    script.replies["agent"] = lambda body: looks(f"page {len(body['messages'])}")
    report = evaluate(
        TASKS, agent=guided_agent(script), arms="none", settings=Settings(max_steps=3)
    )
    arm = report["arms"]["none"]
    assert (arm["steps"], arm["unscored"], arm["accuracy"]) == (3, 0, 0)


def test_failures_are_explained(script):
    pausing = guided_agent(script, others=[HumanInTheLoopMiddleware({"lookup": True})])
    with pytest.raises(ExpseekError, match="paused for a person"):
        evaluate(TASKS, agent=pausing)
    script.replies["agent"] = [refusal(401, "no")]
    with pytest.raises(ExpseekError, match="refused the key"):
        evaluate(TASKS, agent=guided_agent(script))


def test_middleware_that_is_listed_before_ours_does_not_hide_it(script):
    chat = ChatOpenAI(model="agent", api_key="k")
    agent = create_agent(
        chat, [lookup], middleware=[ModelRetryMiddleware(), ExperienceMiddleware()]
    )
    assert accuracies(evaluate(TASKS, agent=agent, arms="always")) == {"always": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["app.py:plain"], "it has no ExperienceMiddleware"),
        (["app.py:lookup"], "expected the result of create_agent"),
        (["app.py:agent", "--tools", "app.py:lookup"], "not both"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(script, cli, options, message):
    outcome = cli("learn", "tasks.csv", "--agent", *options)
    assert (outcome.code, script.bodies["agent"]) == (2, [])
    assert message in outcome.err


def test_a_server_cannot_run_it(script):
    with pytest.raises(ExpseekError, match="takes no --tools and no --agent"):
        evaluate(TASKS, agent=guided_agent(script), settings=Settings(server=script.url))
