import numpy as np
import pytest

from expseek.knowledge import KnowledgeBase
from expseek.settings import Settings
from tests.knowledge.support import embeddings


@pytest.fixture
def knowledge():
    """With the default, real embedder."""
    return KnowledgeBase(Settings())


@pytest.fixture
def endpoint(serve, monkeypatch):
    """A hosted embedder that the environment names, for child processes too."""
    server = serve(embeddings)
    monkeypatch.setenv("EXPSEEK_EMBEDDING_MODEL", "random")
    monkeypatch.setenv("EXPSEEK_EMBEDDING_BASE_URL", server.url)
    return server


@pytest.fixture
def hosted(endpoint):
    return KnowledgeBase(Settings())


@pytest.fixture
def assert_exact():
    """Checks a search against cosines worked out over every entry of the snapshot."""

    def check(knowledge, snapshot, text, kind=None, limit=5):
        entries = snapshot.entries(kind)
        vectors = knowledge.embed([text, *(entry.text for entry in entries)])
        cosines = vectors[1:] @ vectors[0]
        best = np.argsort(-cosines)[:limit]
        found = snapshot.search(text, kind, limit)
        assert [match.entry for match in found] == [entries[row] for row in best]
        assert [match.score for match in found] == pytest.approx(cosines[best], abs=1e-4)

    return check


@pytest.fixture
def kb(cli):
    """Runs a kb command that must succeed, and gives its JSON."""
    return lambda *arguments: cli("kb", *arguments, "--json").json
