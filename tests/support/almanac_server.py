"""An MCP server on standard input and output."""

from mcp.server.fastmcp import FastMCP

server = FastMCP("almanac", log_level="ERROR")


@server.tool()
def lookup(query: str) -> str:
    """Look a fact up."""
    if query == "broken":
        raise ValueError("the almanac has no such page")
    return "Skarrow Point was first lit in 1874."


if __name__ == "__main__":
    server.run()
