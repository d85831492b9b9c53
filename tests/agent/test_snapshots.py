"""What each kind of model is sent in one guided run. UPDATE_SNAPSHOTS=1 writes the files anew."""

import os
from contextlib import nullcontext
from itertools import takewhile
from operator import eq
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import SecretStr

from tests.support.native import guided_agent, looks, says
from tests.support.runs import INPUT, RIGHT, SEARCH, ask
from tests.support.scripted import UNSURE, advice, answer, call, completion

SNAPSHOTS = Path(__file__).parent / "snapshots"
SMALL, TINY = "local:Maker/Model-3B", "local:Maker/Model-1.7B"
MISS, DOUBTED = call(query="zzyzx"), (answer("1911"), UNSURE)
BANDS = {"band": "answer=0.4:0.5", "seed": 1}


def describe(script, result):
    """A request's opening messages are left out where the one before had them too."""
    lines, before = [], {}
    for request in script.server.requests:
        if not request.path.endswith("/completions"):
            continue
        body = dict(request.json)
        messages, earlier = body.pop("messages"), before.get(body["model"], [])
        before[body["model"]] = messages
        shared = len(list(takewhile(bool, map(eq, messages, earlier))))
        grammar = body.pop("grammar", "").partition("\n")[0]
        body.pop("tools", None)
        lines += [f"===== {', '.join(f'{k}={v}' for k, v in sorted(body.items()))}", grammar]
        lines.append(f"({shared} messages as before)" if shared else "")
        lines += [f"--- {each['role']}\n{each['content']}" for each in messages[shared:]]
    lines.append(f"===== answer={result['answer']}, stop_reason={result['stop_reason']}")
    lines += [f"{step['kind']}: {step['gate']['reason']}" for step in result["steps"]]
    return "\n".join(filter(None, lines)) + "\n"


def check(name, script, result):
    path, found = SNAPSHOTS / f"{name}.txt", describe(script, result)
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(found, "utf-8")
    assert found == path.read_text("utf-8")


@pytest.fixture
def embedded(scripted, monkeypatch):
    """A scripted server in the place of llama.cpp."""

    def start(name, parameters, replies):
        card = {"id": name, "owned_by": "llamacpp", "meta": {"n_params": parameters, "n_ctx": 8192}}
        script = scripted([], card=card, **{name: replies})
        prefixes = SimpleNamespace(starting_with=nullcontext)
        server = SimpleNamespace(url=script.url, key=SecretStr("key"), prefixes=prefixes)
        monkeypatch.setattr("expseek.models.embedded.embedded_server", lambda *_: server)
        monkeypatch.delenv("EXPSEEK_GUIDE_MODEL")
        return script

    return start


def test_a_hosted_model(scripted):
    script = scripted([MISS, SEARCH, DOUBTED, RIGHT])
    check("hosted", script, ask(**BANDS))


def test_the_papers_method(scripted):
    script = scripted([SEARCH, DOUBTED, RIGHT], ["<topics>1, 2, 3</topics>", advice()])
    check("paper", script, ask(method="paper", **BANDS))


def test_a_small_local_model(embedded):
    script = embedded(SMALL, 3_075_000_000, [MISS, advice(), SEARCH, DOUBTED, advice(), RIGHT])
    check("small", script, ask(model=SMALL, **BANDS))


def test_a_tiny_local_model(embedded):
    marks = completion("in 1874", tokens=[("in 1874", 0.1)], k=2)
    replies = [MISS, SEARCH, DOUBTED, marks, answer("It was lit in 1874")]
    script = embedded(TINY, 1_700_000_000, replies)
    check("tiny", script, ask("When was it first lit?", model=TINY, **BANDS))


def test_the_middleware(scripted):
    script = scripted([looks("nothing"), looks("lit"), says("1911", entropy=UNSURE), says("1874")])
    check("middleware", script, guided_agent(script, settings=BANDS).invoke(INPUT))
