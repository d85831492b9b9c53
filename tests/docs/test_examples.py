"""What the README and the manual show is what the product does."""

import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from expseek import create_graph
from tests.support.reader import Reader, blocks, start_models
from tests.support.runs import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.glob("*.md"))]
# A block is not run if it holds one of these.
NOT_RUN = {
    "vllm serve": "it needs GPUs and keys",
    "xquad/": "it needs a data set, and hours",
    "-m benchmarks": "the benchmarks have their own test",
}
# Nor is such a line: CI has done it by the time that this runs.
SETTING_UP = re.compile(r"(?m)^(python3 bootstrap.py pytest|pip install|git clone|\.ci/run).*\n")


def examples_on(page):
    found = [
        (language, SETTING_UP.sub("", code)) for language, code in blocks(page, "sh", "python")
    ]
    return [each for each in found if each[1] and not any(text in each[1] for text in NOT_RUN)]


@pytest.mark.parametrize("page", list(filter(examples_on, PAGES)), ids=lambda page: page.stem)
def test_the_examples_run_in_their_order(page, scripted, cli, monkeypatch):
    with ExitStack() as servers:
        reader = Reader(start_models(scripted, monkeypatch), cli, monkeypatch, servers)
        for language, code in examples_on(page):
            getattr(reader, language)(code)


def test_the_sample_of_each_format_imports(cli):
    for language, text in blocks(DOCS / "formats.md", "json", "markdown"):
        sample = Path("sample.json" if language == "json" else "sample.md")
        sample.write_text(text)
        assert cli("kb", "import", sample).code == 0
    imported = [each for each in cli("kb", "list", "--json").json if each["origin"] == "imported"]
    assert {each["kind"] for each in imported} == {"skill", "experience", "process"}


def test_the_picture_has_the_graphs_edges():
    [(_, picture)] = blocks(DOCS / "architecture.md", "mermaid")
    drawn = re.findall(r"(\w+) -[-.]+>(?:\|.*\|)? (\w+)", picture)
    edges = {(edge.source, edge.target) for edge in create_graph().get_graph().edges}
    assert set(drawn) == edges - {("__start__", "prepare"), ("finish", "__end__")}


def test_links_lead_to_files_and_headings():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
        return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}

    broken = []
    for page in {*PAGES, *REPOSITORY.glob("*.md")}:
        for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert broken == []
