import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from expseek.errors import ServiceError
from expseek.knowledge import KnowledgeBase
from expseek.settings import Settings
from tests.knowledge.support import embedded, embeddings, lessons, vector
from tests.support.loopback import Response

KEY = "sk-very-secret"
AT_ONCE = {"retry-after-ms": "1"}


def test_rows_have_unit_length_and_the_order_asked(hosted, endpoint):
    texts = [f"text {number}" for number in range(40)]
    expected = np.array([vector("random", text) for text in [*texts, texts[0]]])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert hosted.embed([*texts, texts[0]]) == pytest.approx(expected, abs=1e-6)
    assert [len(request.json["input"]) for request in endpoint.requests] == [32, 8]
    assert len(hosted.embed([])) == 0


def test_a_text_is_embedded_once_across_threads_and_instances(hosted, endpoint):
    endpoint.respond = lambda request: time.sleep(0.05) or embeddings(request)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: KnowledgeBase(Settings()).embed(["lesson 0"]), range(4)))
    hosted.commit("Add", lessons(2))
    assert embedded(endpoint) == ["lesson 0", "lesson 1"]


@pytest.mark.parametrize("changed", ["name", "endpoint"])
def test_another_model_of_the_same_size_embeds_again(hosted, serve, assert_exact, changed):
    hosted.commit("Add", lessons(10))
    hosted.snapshot().search("query")
    other = serve(embeddings)
    change = {"name": {"embedding_model": "other"}, "endpoint": {"embedding_base_url": other.url}}
    knowledge = KnowledgeBase(Settings(**change[changed]))
    assert_exact(knowledge, knowledge.snapshot(), "query")
    assert knowledge.snapshot().revision == 1
    if changed == "name":
        expected = vector("other", "lesson 3")
        assert knowledge.embed(["lesson 3"])[0] @ expected == pytest.approx(
            np.linalg.norm(expected)
        )
    else:
        assert {entry.text for entry in lessons(10)} <= set(embedded(other))
    assert_exact(hosted, hosted.snapshot(), "query")


def test_a_model_that_changes_size_under_its_name_is_reported(hosted, endpoint):
    hosted.commit("Add", lessons(1))
    endpoint.respond = lambda request: embeddings(request, size=4)
    with pytest.raises(ServiceError, match="gives 4 dimensions, not 8"):
        hosted.snapshot().search("query")


def test_the_agents_key_does_not_go_to_another_address(endpoint, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", serve(embeddings).url)
    KnowledgeBase(Settings()).embed(["text"])
    assert KEY not in str(endpoint.requests[0].headers)


@pytest.mark.parametrize(
    ("reply", "requests", "advice"),
    [
        (Response(f"bad key {KEY}", 401), 1, "EXPSEEK_EMBEDDING_API_KEY"),
        (Response(f"no such\nmodel for {KEY}", 404), 1, "no such model.*--embedding-model"),
        (Response("busy", 429, AT_ONCE), 3, "HTTP 429"),
        ("<html>Sign in</html>", 1, "usable vector"),
        ({"data": []}, 1, "usable vector"),
        ({"data": [{"embedding": [0, 0]}]}, 1, "usable vector"),
        ({"data": [{"embedding": [1, None]}]}, 1, "usable vector"),
    ],
)
def test_a_failure_is_one_line_and_is_not_remembered(endpoint, reply, requests, advice):
    knowledge = KnowledgeBase(Settings(embedding_api_key=KEY))
    endpoint.respond = lambda _: reply
    with pytest.raises(ServiceError, match=advice) as failure:
        knowledge.commit("Add", lessons(1))
    assert KEY not in str(failure.value) and "\n" not in str(failure.value)
    assert endpoint.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert len(endpoint.requests) == requests
    endpoint.respond = embeddings
    assert knowledge.commit("Add", lessons(1)) == 1


def test_a_silent_endpoint_times_out(endpoint):
    endpoint.respond = lambda _: time.sleep(0.3) or ""
    with pytest.raises(ServiceError, match=r"no reply in 0\.05 s.*--timeout"):
        KnowledgeBase(Settings(timeout=0.05)).check()


def test_a_hosted_model_needs_an_endpoint():
    with pytest.raises(ServiceError, match="needs an endpoint"):
        KnowledgeBase(Settings(embedding_model="text-embedding-3-small")).check()
