import asyncio
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.postgres import PostgresSaver, ShallowPostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.types import Command

from expseek import create_graph
from tests.support.native import guided_agent, looks, says
from tests.support.runs import INPUT, RIGHT, SEARCH
from tests.support.scripted import answer

THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture
def postgres():
    """A server of its own, reached through a socket in its folder."""
    debians = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
    control = shutil.which("pg_ctl", path=os.pathsep.join([os.environ["PATH"], *debians]))
    if control is None:
        pytest.skip("PostgreSQL's programs are not installed")
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def pg_ctl(*arguments):
            command = [control, "-s", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, timeout=120)

        pg_ctl("initdb", "-o", "-U test -A trust -E UTF8 --no-locale --no-sync")
        pg_ctl("start", "-l", f"{folder}/log", "-o", f"-F -h '' -k {folder}")
        try:
            yield f"host={folder} user=test dbname=postgres"
        finally:
            pg_ctl("stop", "-m", "immediate")


@pytest.fixture
def shallow(postgres):
    with pytest.deprecated_call(), ShallowPostgresSaver.from_conn_string(postgres) as saver:
        saver.setup()
        yield saver


def test_a_run_pauses_resumes_and_branches_on_postgres(scripted, postgres):
    script = scripted([SEARCH, answer("18\x0074"), RIGHT, answer("41 metres")])
    with PostgresSaver.from_conn_string(postgres) as saver:
        saver.setup()
        options = {"step": True, "band": "process=0:0.01"}
        paused = create_graph(checkpointer=saver).invoke(INPUT, THREAD, context=options)
    assert paused["__interrupt__"][0].value["guidance"]

    async def resume():
        async with AsyncPostgresSaver.from_conn_string(postgres) as saver:
            graph = create_graph(checkpointer=saver)
            return await graph.ainvoke(Command(resume="Mine."), THREAD, context={"step": False})

    result = asyncio.run(resume())
    assert (result["answer"], result["run_id"]) == ("1874", paused["run_id"])
    assert result["steps"][0]["guidance"]["text"] == "Mine."
    assert (len(script.bodies["agent"]), len(script.bodies["guide"])) == (2, 1)

    with PostgresSaver.from_conn_string(postgres) as saver:
        graph = create_graph(checkpointer=saver)
        last, *earlier = graph.get_state_history(THREAD)
        branch = graph.invoke(None, next(each for each in earlier if each.next == ("act",)).config)
        assert graph.get_state(THREAD).values["steps"] == branch["steps"]
        assert graph.get_state(last.config).values["messages"] == result["messages"]
        turn = graph.invoke({"messages": [("user", "How tall?")]}, THREAD, context={"max_steps": 1})
    assert turn["messages"][:-2] == branch["messages"]
    assert [step["answer"] for step in turn["steps"]] == ["41 metres"]


def test_the_graph_needs_only_the_latest_checkpoint(scripted, shallow):
    scripted([SEARCH, RIGHT, answer("41 metres")])
    graph = create_graph(checkpointer=shallow)
    assert graph.invoke(INPUT, THREAD, context={"step": True})["__interrupt__"]
    result = graph.invoke(Command(resume="Mine."), THREAD, context={"step": False})
    assert [step["kind"] for step in result["steps"]] == ["process", "answer"]
    assert (result["answer"], result["steps"][0]["guidance"]["text"]) == ("1874", "Mine.")

    turn = graph.invoke({"messages": [("user", "How tall?")]}, THREAD, context={"max_steps": 1})
    assert turn["messages"][:-2] == result["messages"]
    assert graph.get_state(THREAD).values["steps"] == turn["steps"]


def test_the_middleware_needs_only_the_latest_checkpoint(scripted, shallow, home):
    script = scripted([looks("one"), looks("two"), says("1874")])
    review = HumanInTheLoopMiddleware({"lookup": True})
    settings = {"trigger": "always", "guide_steps": "process"}
    agent = guided_agent(script, settings=settings, others=[review], checkpointer=shallow)
    agent.invoke(INPUT, THREAD)
    for _ in range(2):
        result = agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert [step["index"] for step in result["steps"]] == [0, 1, 2]
    assert (result["answer"], result["supported"]) == ("1874", True)
    assert result["steps"][0]["guidance"]["text"] in script.prompts("agent")[-1]
    assert len(list(home.glob("traces/*.jsonl"))) == 1
