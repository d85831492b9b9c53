"""Scripted models and an embedder on loopback. Prints its address, and serves until stdin ends.

The base URL sets the agent's behaviour, as in /steps=10/tokens=300/delay=2. With /keep=1, chat
requests are kept until a GET of /kept.
"""

import json
import random
import re
import sys
import time
import zlib
from contextlib import suppress
from functools import cache
from typing import Any

from tests.support.loopback import Loopback, Request, Response
from tests.support.school import Teacher
from tests.support.scripted import advice, answer, call, completion

DIMENSIONS = 1408  # As the default embedder has.
_JSON = {"Content-Type": "application/json"}
_teacher = Teacher(names={"labels": []})
_kept: list[Any] = []


def respond(request: Request) -> Any:
    if request.path.endswith("/kept"):
        return [_kept.pop(0) for _ in range(len(_kept))]
    if request.path.endswith("/embeddings"):
        return {"data": [embedding(*each) for each in enumerate(request.json["input"])]}
    if not request.path.endswith("/chat/completions"):
        return Response(status=404)
    options, body = dict(re.findall(r"/(\w+)=([\d.]+)", request.path)), request.json
    if "keep" in options:
        _kept.append(body)
    time.sleep(float(options.get("delay", 0)))
    if body["model"] == "guide":
        with suppress(StopIteration):  # A prompt that is none of the teacher's lessons.
            return completion(_teacher(body), None)
    if not (body.get("logprobs") or "tools" in body):
        return completion(advice(), None)
    # Read from the latest call, because a long run's first steps are trimmed away.
    taken = int(([b"0", *re.findall(rb"lighthouse part (\d+)", request.body)])[-1])
    number = taken + 1 if taken + 1 < int(options.get("steps", 2)) else None
    tokens, measured = int(options.get("tokens", 300)), "logprobs" in body
    return Response(step(number, "tools" in body, tokens, measured), headers=_JSON)


def embedding(index: int, text: str) -> dict[str, Any]:
    values = random.Random(zlib.crc32(text.encode())).randbytes(DIMENSIONS)
    return {"index": index, "embedding": [value - 128 for value in values]}


@cache
def step(number: int | None, native: bool, tokens: int, measured: bool) -> bytes:
    """A search, or the answer when `number` is None, in this many tokens of 20 logprobs each."""
    query, thought = f"Skarrow Point lighthouse part {number}", "Look it up. " * (tokens // 3 + 1)
    if not native:
        text = call(query=query, thought=thought) if number else answer("1874", thought)
        reply = completion(text, None)
    elif number:
        function = {"name": "search", "arguments": json.dumps({"query": query})}
        calls = [{"id": f"call_{number}", "type": "function", "function": function}]
        reply = completion(text := thought, None, finish="tool_calls", tool_calls=calls)
    else:
        reply = completion(text := "It was lit in 1874. " * (tokens // 5 + 1), None)
    cuts = [len(text) * n // tokens for n in range(tokens + 1)]
    content = [_token(text[cuts[n] : cuts[n + 1]]) for n in range(tokens)]
    reply["choices"][0]["logprobs"] = {"content": content} if measured else None
    return json.dumps(reply, separators=(",", ":")).encode()


@cache
def _token(text: str) -> dict[str, Any]:
    def entry(token: str, logprob: float) -> dict[str, Any]:
        return {"token": token, "logprob": logprob, "bytes": list(token.encode())}

    others = [entry(f" w{n}", -4 - n * random.random()) for n in range(19)]
    return entry(text, -0.1) | {"top_logprobs": [entry(text, -0.1), *others]}


def main() -> None:
    server = Loopback(respond)
    # Connections are kept open, as real model servers keep them.
    server.RequestHandlerClass.protocol_version = "HTTP/1.1"
    server.RequestHandlerClass.disable_nagle_algorithm = True
    with server:
        print(server.url, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main()
