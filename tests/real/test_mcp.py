import asyncio
import sys

from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools

from expseek import create_graph
from tests.support.native import guided_agent, looks, says
from tests.support.runs import INPUT, REPOSITORY, RIGHT
from tests.support.scripted import call

SERVER = {
    "transport": "stdio",
    "command": sys.executable,
    "args": [str(REPOSITORY / "tests" / "support" / "almanac_server.py")],
}


def test_an_mcp_servers_tools_serve_the_graph_and_the_middleware(scripted):
    tagged = [call("lookup", query="broken"), call("lookup", query="lit"), RIGHT]
    script = scripted([*tagged, looks("broken"), looks("lit"), says("1874")])

    async def run():
        async with MultiServerMCPClient({"almanac": SERVER}).session("almanac") as session:
            tools = await load_mcp_tools(session)
            agents = create_graph(tools=tools), guided_agent(script, tools)
            return [await agent.ainvoke(INPUT) for agent in agents]

    for result in asyncio.run(run()):
        assert [step["status"] for step in result["steps"]] == ["error", "ok", None]
        assert [bool(step["guidance"]) for step in result["steps"]] == [True, False, False]
        assert result["citations"][0]["quote"] == "Skarrow Point was first lit in 1874."
    assert all("<guidance>Check the date" in script.prompts("agent")[each] for each in (1, 4))
