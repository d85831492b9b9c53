import json
import threading
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from expseek.errors import InputError
from expseek.tools import check_tools, web_search
from tests.support.loopback import CUT, Response

KEY = "tvly-secret"


def results(topic, count=8):
    return {
        "results": [
            {
                "url": f"https://example.org/{topic}/{n}",
                "title": f"Title {n}",
                "content": f"Fact {n} about {topic} is that it has a long and tangled history.",
            }
            for n in range(count)
        ]
    }


def test_a_result_names_its_address(tools, tavily):
    tavily.respond = lambda request: results("owls", 1)
    found = tools(tavily_api_key=KEY).search("owls")
    fact = "Fact 0 about owls is that it has a long and tangled history."
    assert found.content == f"[https://example.org/owls/0] Title 0\n{fact}"
    assert found.passages == [{"source": "https://example.org/owls/0", "text": fact}]
    assert tavily.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_queries_run_together_and_take_turns(tools, tavily):
    both = threading.Barrier(2, timeout=3)

    def respond(request):
        both.wait()
        return results(request.json["query"])

    tavily.respond = respond
    found = tools(observation_chars=450).search(["owls", "bats", "owls"])
    assert [url[20:] for url in found.sources] == ["owls/0", "bats/0", "owls/1", "bats/1"]


def test_duplicates_and_extra_queries_are_dropped(tools, tavily):
    tavily.respond = lambda request: results("owls", 2)
    found = tools().search(list("abcdefg"))
    assert (len(found.passages), len(tavily.requests)) == (2, 5)
    assert "first 5 of 7" in found.content


@pytest.mark.parametrize("words", ["word " * 77, "字" * 400 + " "])
def test_a_long_query_keeps_its_operators(tools, tavily, words):
    tools().search(f"{words}-ads site:example.org")
    sent = tavily.requests[0].json["query"]
    assert 380 < len(sent) <= 400
    assert sent.startswith(words[:300])
    assert sent.endswith(" site:example.org -ads")


def test_no_results_and_no_query(tools, tavily):
    assert tools().search("owls").status == "empty"
    assert [tools().search(query).status for query in (" ", [])] == ["error", "error"]
    assert len(tavily.requests) == 1


def test_a_passing_fault_is_retried(tools, tavily):
    replies = iter([Response(status=429), CUT, results("owls")])
    tavily.respond = lambda request: next(replies)
    assert tools().search("owls").status == "ok"


@pytest.mark.parametrize(
    ("reply", "attempts", "status", "says"),
    [
        (Response(status=429), 3, "outage", "rate-limited"),
        (Response(status=503), 3, "outage", "--tavily-url"),
        (Response("<html>"), 3, "outage", "--tavily-url"),
        (Response([1]), 3, "outage", "--tavily-url"),
        (Response(status=204), 3, "outage", "--tavily-url"),
        (Response({"detail": {"error": KEY}}, 401), 1, "outage", "TAVILY_API_KEY"),
        (Response(status=432), 1, "outage", "TAVILY_API_KEY"),
        (Response(status=400), 1, "error", "rejected"),
    ],
)
def test_failures(tools, tavily, reply, attempts, status, says):
    tavily.respond = lambda request: reply
    found = tools(tavily_api_key=KEY).search("owls")
    assert (found.status, len(tavily.requests)) == (status, attempts)
    assert says in found.content
    assert KEY not in found.content


def test_a_silent_service_is_an_outage(tools, tavily, monkeypatch):
    monkeypatch.setattr(web_search, "ATTEMPT_SECONDS", 0.1)
    tavily.respond = lambda request: time.sleep(0.5) or CUT
    assert (tools().search("owls").status, len(tavily.requests)) == ("outage", 1)


def test_one_failure_does_not_hide_the_other_results(tools, tavily):
    tavily.respond = lambda r: results("owls") if r.json["query"] == "owls" else CUT
    found = tools().search(["bats", "owls"])
    assert found.status == "ok"
    assert found.content.endswith("Error: Tavily is down: check the network and --tavily-url")


def test_searxng(tools, tavily, serve):
    searxng = serve(lambda request: results("owls"))
    agent = tools(searxng_url=searxng.url)
    assert agent.search("owls").sources[0] == "https://example.org/owls/0"
    assert parse_qs(urlsplit(searxng.requests[0].path).query) == {"q": ["owls"], "format": ["json"]}
    for reply in (
        {"results": [], "unresponsive_engines": [["a", "timeout"]]},
        Response(status=403),
    ):
        searxng.respond = lambda request, reply=reply: reply
        assert agent.search("owls").status == "outage"
    _, status, detail = check_tools(agent.settings)[0]
    assert (status, "search.formats" in detail, tavily.requests) == ("failed", True, [])


def test_remember_holds_the_web_still_but_not_its_failures(tools, tavily, site):
    held = {}

    def remember(key, compute):
        if key not in held:
            held[key] = json.dumps(compute())
        return json.loads(held[key])

    def look():
        agent = tools(remember=remember, allow_host=site.host)
        return agent.search("owls"), agent.visit(site.url + "/a")

    tavily.respond = lambda request: CUT
    assert ([found.status for found in look()], held) == (["outage", "error"], {})
    tavily.respond, site.pages["/a"] = lambda request: results("owls"), "Old."
    first = look()
    tavily.respond, site.pages["/a"] = lambda request: CUT, "New."
    assert look() == first
    assert first[1].texts == ["Old."]


def test_nothing_to_search_is_refused(tools):
    with pytest.raises(InputError, match="--docs"):
        tools(web=False)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text(max_size=500), max_size=7), st.integers(200, 3000), st.text(max_size=99))
def test_any_queries_fit_the_limit(tools, tavily, queries, limit, text):
    hit = {"url": "https://example.org/", "title": text, "content": text * 20}
    tavily.respond = lambda r: {"results": [hit]} if len(r.body) % 3 else Response(status=400)
    tools(observation_chars=limit).search(queries)
    assert all(len(request.json["query"]) <= 400 for request in tavily.requests)
