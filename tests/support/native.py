"""Scripted replies with native tool calls, and agents that have the middleware."""

import json
import uuid

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from expseek import Settings
from expseek.middleware import ExperienceMiddleware
from tests.support.loopback import Response
from tests.support.scripted import CALM, completion


def lookup(query: str) -> str:
    """Look a fact up."""
    return "" if query == "nothing" else f"On {query}: Skarrow Point was first lit in 1874."


def says(text=None, *calls, entropy=CALM):
    """Each call is a name and its arguments. Without text there are no logprobs."""

    def reply(body):
        made = [
            {
                "index": index,
                "id": uuid.uuid4().hex,
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for index, (name, arguments) in enumerate(calls)
        ]
        wanted = body.get("top_logprobs")
        whole = completion(text, entropy if wanted else None, k=wanted, tool_calls=made or None)
        whole["id"] = uuid.uuid4().hex
        if not body.get("stream"):
            return whole
        whole["choices"][0]["delta"] = whole["choices"][0].pop("message")
        events = f"data: {json.dumps(whole)}\n\ndata: [DONE]\n\n"
        return Response(events, headers={"Content-Type": "text/event-stream"})

    return reply


def looks(*queries, text=None, entropy=CALM):
    return says(text, *(("lookup", {"query": query}) for query in queries), entropy=entropy)


def guided_agent(script, tools=(lookup,), *, settings=None, others=(), **options):
    chat = ChatOpenAI(model="agent", base_url=script.url, api_key="k", max_retries=0)
    middleware = ExperienceMiddleware(settings=Settings(**settings or {}))
    return create_agent(chat, list(tools), middleware=[middleware, *others], **options)
