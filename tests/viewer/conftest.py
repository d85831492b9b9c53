import shutil
import threading
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from expseek import Settings
from expseek.traces import TraceStore
from expseek.viewer.catalog import locate
from expseek.viewer.server import address_of, create_server, listen
from tests.knowledge.support import embeddings

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    """For one module at a time, because Playwright holds this thread's event loop."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, or the page's policy has to block anything."""
    with browser.new_page() as page:
        faults = []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        yield page
    assert faults == []


@pytest.fixture
def viewer():
    """Serves the home, or a path, until the test ends. Gives the address."""
    with ExitStack() as stack:

        def start(target=None):
            listener = stack.enter_context(listen(0))
            server = create_server(locate(target, Settings())[0])
            thread = threading.Thread(target=server.run, args=[[listener]])
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return address_of(listener)

        yield start


@pytest.fixture
def store(home):
    return TraceStore(home / "traces")


@pytest.fixture
def embedder(serve, monkeypatch):
    monkeypatch.setenv("EXPSEEK_EMBEDDING_MODEL", "random")
    monkeypatch.setenv("EXPSEEK_EMBEDDING_BASE_URL", serve(embeddings).url)
