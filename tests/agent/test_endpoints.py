import json
import threading
import time
import traceback

import pytest

from expseek import chat_model
from expseek.errors import ServiceError
from expseek.traces import read_trace
from tests.support.loopback import CUT, Loopback, Response
from tests.support.runs import QUESTION, RIGHT, SEARCH, ask, by_turn
from tests.support.scripted import completion, refusal

KEY = "topsecret-0123456789"


def with_logprobs(text, content):
    reply = completion(text)
    reply["choices"][0]["logprobs"] = content if content is None else {"content": content}
    return reply


def token(logprob, *others):
    listed = [{"token": "y", "logprob": value} for value in others]
    return {"token": "x", "logprob": logprob, "bytes": None, "top_logprobs": listed}


@pytest.mark.parametrize(
    "content",
    [
        None,
        [],
        [token(0)] * 30,
        [None, None],
        [{"top_logprobs": [None]}, {"top_logprobs": {"x": -1}}],
        [token(-0.7, -0.7, -0.7)] * 2 + [token(0)] * 17,
        [token(0, 0, -9999)] * 30,
        [token(-0.5, -0.5, -1.2), *[token(0)] * 7],
        [token(-0.5, None, float("nan"), float("-inf"))] * 30,
    ],
)
def test_useless_logprobs_mean_unknown_entropy(scripted, cli, content):
    scripted([with_logprobs(SEARCH, content), with_logprobs(RIGHT, content)])
    result = cli("ask", QUESTION, "--json", "--band", "answer=0:1").json
    assert result["answer"] == "1874"
    for step in result["steps"]:
        assert step["entropy"] is None
        assert "fallback to signs of trouble (entropy unknown)" in step["gate"]["reason"]


def test_impossible_alternatives_are_skipped(scripted, home):
    half = -0.6931471805599453
    content = [token(half, half, half, -9999, None, float("nan"), float("-inf"))] * 5
    scripted([SEARCH, with_logprobs(RIGHT, content)])
    assert ask()["steps"][1]["entropy"] == pytest.approx(-half, abs=1e-6)
    (trace,) = home.glob("traces/*.jsonl")
    for line in trace.read_text().splitlines():
        json.loads(line, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("status", "message", "most", "refusals"),
    [
        (400, "Invalid value for 'top_logprobs': must be less than or equal to 5.", 5, 1),
        (400, "Requested sample logprobs of 20, which is greater than max allowed: 5", 5, 1),
        (403, "You are not allowed to request logprobs from this model", 0, 1),
        (400, "Unknown field top_logprobs", 0, 2),
        (400, "Bad request", 0, 2),
        (400, "This model does not support that parameter", 5, 1),
    ],
)
def test_refused_logprobs_are_lowered_or_dropped_once(scripted, status, message, most, refusals):
    def reply(body):
        refused = body.get("top_logprobs", 0) > most
        return refusal(status, message) if refused else by_turn(SEARCH, RIGHT)(body)

    script = scripted(reply)
    results = [ask(), ask()]
    assert len(script.bodies["agent"]) == 4 + refusals
    assert {step["top_logprobs"] for result in results for step in result["steps"]} == {most}


def test_a_reasoning_models_refusals_are_met(scripted):
    def reply(body):
        if "max_tokens" in body:
            return refusal(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
        for field in ("temperature", "top_p", "logprobs"):
            if field in body:
                return refusal(400, f"Unsupported parameter: '{field}' with this model.")
        return by_turn(SEARCH, RIGHT)(body)

    script = scripted(reply)
    assert ask()["answer"] == "1874"
    assert script.bodies["agent"][-1]["max_completion_tokens"] == 2048


@pytest.mark.parametrize(
    "fault",
    [
        refusal(500, "oops"),
        CUT,
        Response("<html>"),
        Response("{", headers={"Content-Length": "99"}),
        {"choices": []},
    ],
)
def test_a_passing_fault_is_retried(scripted, fault):
    scripted([fault, SEARCH, RIGHT])
    assert ask()["answer"] == "1874"


def test_retry_after_is_honoured(scripted):
    scripted([refusal(429, "slow down", **{"Retry-After": "1"}), SEARCH, RIGHT])
    started = time.monotonic()
    assert ask()["answer"] == "1874"
    assert time.monotonic() - started >= 1


@pytest.mark.parametrize(
    ("fault", "attempts"),
    [(refusal(500, "oops"), 4), (refusal(429, "later", **{"Retry-After": "3600"}), 1)],
)
def test_a_lasting_fault_is_an_error_and_the_steps_are_kept(scripted, cli, home, fault, attempts):
    script = scripted([SEARCH, fault])
    outcome = cli("ask", QUESTION, "--json")
    assert (outcome.code, outcome.out) == (1, "")
    assert "--base-url" in outcome.err.splitlines()[-1]
    assert len(script.bodies["agent"]) == 1 + attempts
    trace = read_trace(next(home.glob("traces/*.jsonl")))
    assert "1874" in trace["steps"][0]["observation"]
    assert "the call failed" in trace["error"]


def test_a_hung_connection_times_out(scripted):
    released = threading.Event()
    scripted(lambda body: released.wait(30) and CUT)
    with pytest.raises(ServiceError, match="--timeout"):
        ask(timeout=0.3)
    released.set()


def test_a_dripping_reply_times_out(scripted):
    scripted(lambda body: Response(time.sleep(0.05) or b" " for _ in range(600)))
    with pytest.raises(ServiceError, match="--timeout"):
        ask(timeout=0.3)


def test_a_filtered_prompt_does_not_switch_entropy_off(scripted):
    scripted([refusal(400, "Content filter triggered"), SEARCH, RIGHT])
    with pytest.raises(ServiceError, match="Content filter"):
        ask()
    assert ask()["steps"][0]["top_logprobs"] == 20


def test_a_refused_key_fails_at_once_and_is_never_shown(scripted, home):
    script = scripted([refusal(401, f"Incorrect API key provided: {KEY}")])
    with pytest.raises(ServiceError, match="OPENAI_API_KEY") as raised:
        ask(api_key=KEY)
    assert len(script.bodies["agent"]) == 1
    assert KEY not in "".join(traceback.format_exception(raised.value))
    assert not any(KEY.encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_an_unknown_model_names_its_setting(scripted):
    scripted([SEARCH, RIGHT])
    with pytest.raises(ServiceError, match="check --model"):
        ask(model="absent")
    assert "--guide-model" in ask(guide_model="absent", trigger="always")["steps"][0]["notes"][0]


def test_a_refused_connection_names_its_setting():
    with Loopback(None) as closed:
        pass
    with pytest.raises(ServiceError, match=r"cannot connect.*--base-url"):
        ask(model="agent", base_url=closed.url, tools=[])


def test_the_agents_key_is_not_sent_to_the_guides_endpoint(scripted):
    guide, agent = scripted([RIGHT]), scripted([SEARCH, RIGHT])
    ask(trigger="always", api_key=KEY, guide_base_url=guide.url)
    assert {request.headers["authorization"] for request in agent.server.requests} == {
        f"Bearer {KEY}"
    }
    assert len(guide.bodies["guide"]) == 1
    assert not any(KEY in str(request.headers) for request in guide.server.requests)


def test_the_model_in_the_settings_is_a_chat_model_too(scripted):
    script = scripted(["Hello."])
    assert chat_model(temperature=0.7).invoke("Hi.").text == "Hello."
    assert script.bodies["agent"][0]["temperature"] == 0.7
