"""One question about the example documents, and short ways to ask it."""

import json
from pathlib import Path
from typing import NamedTuple

from expseek import Settings, create_graph
from tests.support.scripted import answer, call

REPOSITORY = Path(__file__).resolve().parents[2]
OUTSIDE_VARIABLES = ("EXPSEEK_", "OPENAI_", "TAVILY_", "LANGSMITH_", "LANGCHAIN_")
QUESTION = "When was Skarrow Point lighthouse first lit?"
INPUT = {"messages": [("user", QUESTION)]}
SEARCH = call(query="Skarrow Point lighthouse first lit")
RIGHT = answer("1874")


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def ask(question=QUESTION, tools=None, **settings):
    graph = create_graph(settings=Settings(**settings), tools=tools)
    return graph.invoke({"messages": [("user", question)]})


def triggers(result):
    return [(step["gate"]["trigger"], step["gate"]["fired"]) for step in result["steps"]]


def by_turn(*replies):
    """Replies chosen by how many steps the prompt shows, so that runs can share a script."""

    def reply(body):
        taken = sum(message["role"] == "assistant" for message in body["messages"])
        return replies[min(taken, len(replies) - 1)]

    return reply
