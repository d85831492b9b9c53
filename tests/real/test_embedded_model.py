"""The real SmolLM2-135M-Instruct: downloaded, converted and served by llama.cpp."""

import json
import os
import subprocess
import sys

import httpx2
import pytest
from langchain_core.messages import AIMessage, HumanMessage

from expseek import Settings
from expseek.models.embedded import embedded_server
from expseek.models.request import Request
from expseek.models.roles import open_models
from expseek.protocol.grammar import step_grammar
from tests.support.loopback import Response
from tests.support.runs import QUESTION, REPOSITORY

REPOSITORY_NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL = f"local:{REPOSITORY_NAME}"


def expseek(*arguments, **environment):
    command = [sys.executable, "-m", "expseek", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_a_real_model_looks_is_measured_and_is_guided():
    done = expseek(
        *("ask", QUESTION, "--model", MODEL, "--docs", REPOSITORY / "examples" / "docs"),
        *("--trigger", "always", "--seed", 1, "--max-steps", 3, "--max-tokens", 200, "--json"),
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["steps"][0]["tool_calls"]
    assert all(0.01 < step["entropy"] < 3.05 for step in result["steps"])
    assert result["steps"][0]["guidance"]["topics"]
    assert result["answer"]


def test_the_converted_model_keeps_its_knowledge():
    question = [HumanMessage("What is the capital of France?")]
    assert open_models(Settings(model=MODEL)).agent.profile.size == "tiny"
    assert "Paris" in open_models(Settings(model=MODEL)).agent.reply(Request(question, 16))["text"]


def test_the_server_is_on_loopback_behind_a_key():
    url = embedded_server(REPOSITORY_NAME, 8192, "--model").url
    assert url.startswith("http://127.0.0.1:")
    assert httpx2.post(f"{url}/chat/completions", json={"messages": []}).status_code == 401


def test_a_default_model_that_cannot_be_had_names_the_option(serve, tmp_path):
    hub = serve(lambda request: Response(status=403))
    done = expseek("ask", QUESTION, HF_ENDPOINT=hub.url, XDG_CACHE_HOME=str(tmp_path))
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "Qwen3-4B" in line
    assert "--model local:HuggingFaceTB/SmolLM2-1.7B-Instruct" in line


@pytest.mark.parametrize("content", [b"", b"not a model" * 100])
def test_a_file_that_is_no_model_gets_one_line(tmp_path, content):
    (tmp_path / "bad.gguf").write_bytes(content)
    done = expseek("ask", QUESTION, "--model", "local:bad.gguf")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert "bad.gguf" in line


@pytest.mark.skipif(sys.platform != "linux", reason="only the Linux build has GNU OpenMP")
@pytest.mark.parametrize(
    ("given", "spins"),
    [({}, 1000), ({"GOMP_SPINCOUNT": "7"}, 7), ({"OMP_WAIT_POLICY": "passive"}, 0)],
)
def test_threads_spin_little_unless_the_user_chose(given, spins):
    code = (
        "import os; from expseek.models.embedded import embedded_server;"
        f"embedded_server({REPOSITORY_NAME!r}, 512, ''); print(os.getenv('GOMP_SPINCOUNT'))"
    )
    environment = os.environ | given | {"OMP_DISPLAY_ENV": "verbose"}
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=environment
    )
    assert f"GOMP_SPINCOUNT = '{spins}'" in done.stderr
    assert done.stdout.strip() == str(given.get("GOMP_SPINCOUNT"))


def test_a_call_cannot_end_inside_a_string_that_is_still_open():
    schema = {"properties": {"query": {"type": "string"}}, "required": ["query"]}
    rules = step_grammar(json.dumps([{"name": "sql", "parameters": schema}]), "call")
    string_rules = rules[rules.index("\nvalue ::=") :]
    echo = [HumanMessage("Repeat exactly, in quotes: a}}b"), AIMessage('"a}}b"')]
    asked = [*echo, *echo, echo[0]]
    model = open_models(Settings(model=MODEL)).agent
    free = model.reply(Request(asked, 12))["text"]
    held = model.reply(Request(asked, 12, grammar="root ::= string" + string_rules))["text"]
    assert ("a}}" in free, "a}" in held) == (True, False)
