import uuid
from dataclasses import dataclass, field

import pytest

from expseek.images import ImageStore
from expseek.settings import Settings
from expseek.tools import image_tools, research_tools, web_search
from expseek.tools.scope import RunScope, end_run, in_run
from tests.support.loopback import Response


@dataclass
class Result:
    content: str
    status: str
    passages: list
    images: list = field(default_factory=list)

    @property
    def sources(self):
        return list(dict.fromkeys(passage["source"] for passage in self.passages))

    @property
    def texts(self):
        return [passage["text"] for passage in self.passages]


class Tools:
    """Calls the tools as the graph does, and checks what every result must keep to."""

    def __init__(self, tavily_url, summarize=None, remember=None, **options):
        self.settings = Settings(tavily_url=tavily_url, **options)
        tools = research_tools(self.settings, summarize=summarize, remember=remember)
        self.by_name = {tool.name: tool for tool in tools}

    def search(self, query):
        return self._call("search", query=query)

    def visit(self, url, goal=""):
        return self._call("visit", url=url, goal=goal)

    def _call(self, name, **args):
        call = {"type": "tool_call", "id": "1", "name": name, "args": args}
        message = self.by_name[name].invoke(call)
        result = Result(message.content, **message.artifact)
        assert 0 < len(result.content) <= self.settings.observation_limit
        assert all(text in result.content for text in result.texts)
        return result


class Run(Tools):
    """One run with the image tools, whose task has these images."""

    def __init__(self, tavily_url, images=(), remember=None, **options):
        self.settings = Settings(tavily_url=tavily_url, **options)
        self.store = ImageStore(self.settings.home / "images")
        self.scope = RunScope(uuid.uuid4().hex, [self.store.add(data, "task") for data in images])
        tools = image_tools(self.settings, self.store, remember=remember)
        self.by_name = {tool.name: tool for tool in tools}

    def python(self, code):
        with in_run(self.scope):
            return self._call("run_python", code=code)

    def image_search(self, **args):
        with in_run(self.scope):
            return self._call("image_search", **args)


@pytest.fixture
def start_run(tavily):
    runs = []

    def start(*images, **options):
        runs.append(Run(tavily.url, images, **options))
        return runs[-1]

    yield start
    for run in runs:
        end_run(run.scope.key)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(web_search, "FIRST_WAIT_SECONDS", 0.01)


@pytest.fixture
def tavily(serve):
    return serve(lambda request: {"results": []})


@pytest.fixture
def tools(tavily):
    return lambda **options: Tools(tavily.url, **options)


@pytest.fixture
def site(serve):
    """A server whose `pages` map paths to responses."""
    server = serve(lambda request: server.pages.get(request.path, Response(status=404)))
    server.pages = {}
    return server


@pytest.fixture
def read(site, tools):
    """Serve one body and visit it."""

    def read(body, content_type="text/html", goal="", **options):
        site.pages["/page"] = Response(body, headers={"Content-Type": content_type})
        return tools(allow_host=site.host, **options).visit(f"{site.url}/page", goal)

    return read


@pytest.fixture
def pdf():
    """Builds a PDF with one line of text on each page."""

    def pdf(*lines):
        kids = " ".join(f"{3 + 2 * n} 0 R" for n in range(len(lines)))
        font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
        objects = [
            "<</Type/Catalog/Pages 2 0 R>>",
            f"<</Type/Pages/Kids[{kids}]/Count {len(lines)}>>",
        ]
        for line in lines:
            stream = f"BT /F 12 Tf 20 700 Td ({line}) Tj ET"
            contents = f"/Contents {len(objects) + 2} 0 R"
            objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]{font}{contents}>>")
            objects.append(f"<</Length {len(stream)}>>stream\n{stream}\nendstream")
        body = "".join(f"{n} 0 obj\n{text}\nendobj\n" for n, text in enumerate(objects, 1))
        return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode()

    return pdf
