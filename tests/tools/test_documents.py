import errno
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from expseek.errors import InputError
from expseek.tools import check_documents, check_tools
from expseek.tools.documents import index, library

FACT = "The café by the lighthouse opened in 1903."
RECORDS = [{"title": "Owls", "text": "They hunt voles."}, {"title": "C#", "text": "A language."}]


@pytest.fixture
def docs(tmp_path):
    folder = tmp_path / "docs"
    (folder / "coast").mkdir(parents=True)
    (folder / "coast" / "north point.md").write_text(f"# Skerry Light\n\n{FACT}\n", "utf-8")
    (folder / "facts.jsonl").write_text("\n".join(map(json.dumps, RECORDS)))
    return folder


@pytest.fixture
def agent(tools, docs):
    return tools(docs=docs)


def test_building_the_tools_touches_nothing(agent, home):
    assert agent.by_name["search"].description == "Search the user's documents."
    assert not home.exists()


def test_every_kind_of_file_is_searched_and_read(agent, docs, pdf, tavily):
    (docs / "a.PDF").write_bytes(pdf("Herons wade."))
    (docs / "b.html").write_text("<title>B</title><p>Otters swim.</p>")
    (docs / "c.txt").write_text("北京是中国的首都。", "utf-8")
    for query, source, text in [
        ("wading heron", "a.PDF", "Herons wade."),
        ("otter", "b.html", "Otters swim."),
        ("首都在哪里", "c.txt", "北京是中国的首都。"),
        ("owl", "facts.jsonl#Owls", "They hunt voles."),
    ]:
        assert agent.search(query).passages == [{"source": source, "text": text}]
        assert agent.visit(source).texts == [text]
    assert (agent.search("zebra").status, tavily.requests) == ("empty", [])


def test_a_row_is_found_with_its_header(agent, docs):
    (docs / "t.md").write_text("| Ship | Tons |\n|---|---|\n| Ada | 5 |\n| Bo | 7 |\n")
    assert agent.search("Bo").texts == ["| Ship | Tons |", "| Bo | 7 |"]


@pytest.mark.parametrize(
    "address",
    [
        "north point.md",
        "North_Point",
        "skerry light",
        "./coast/north%20point.md#top",
        "[coast/north point.md] Skerry Light",
        "https://example.org/north-point.html",
        "{docs}/coast/north point.md",
    ],
)
def test_mangled_addresses(agent, docs, address):
    assert agent.visit(address.format(docs=docs)).sources == ["coast/north point.md"]


def test_names_that_several_documents_share(agent, docs):
    (docs / "more.jsonl").write_text(
        '{"title":"Owls","text":"One."}\n{"title":"Owls","text":"Two."}'
    )
    assert "[facts.jsonl#Owls] [more.jsonl#Owls] [more.jsonl#Owls-2]" in agent.visit("owls").content
    assert agent.visit(["more.jsonl#Owls-2", "facts.jsonl#C#"]).texts == ["Two.", "A language."]


def test_nothing_hidden_or_outside_is_served(agent, docs, tmp_path):
    (docs / ".git").mkdir()
    for path in (tmp_path / "out.md", docs / ".hidden.md", docs / ".git" / "in.md"):
        path.write_text("Secret.")
    (docs / "link.md").symlink_to(tmp_path / "out.md")
    (docs / "peek.md").symlink_to(docs / ".hidden.md")
    (docs / "up").symlink_to(tmp_path)
    assert agent.search("secret").status == "empty"
    outside = [str(tmp_path / "out.md"), (tmp_path / "out.md").as_uri(), "../out.md", "up/out.md"]
    for address in [*outside, "link.md", "peek.md", ".hidden.md", ".git/in.md"]:
        assert agent.visit(address).status == "error"


def test_the_web_is_off_unless_asked_for(tools, docs, tavily, site):
    site.pages["/"] = "Online."
    tavily.respond = lambda request: {"results": [{"url": site.url, "content": "Owls nest."}]}
    assert "web is off" in tools(docs=docs, allow_host=site.host).visit(site.url).content
    assert site.requests == []
    both = tools(docs=docs, web=True, allow_host=site.host)
    assert both.search("owls").texts == ["They hunt voles.", "Owls nest."]
    assert both.visit(["Owls", site.url]).texts == ["They hunt voles.", "Online."]
    assert [status for _, status, _ in check_tools(both.settings)[:2]] == ["ok", "ok"]


def test_changes_are_followed_and_nothing_else_is_read(agent, docs, monkeypatch):
    assert agent.search("herons").status == "empty"
    names, read_file = [], library.read_file
    monkeypatch.setattr(
        library, "read_file", lambda *file: names.append(file[1]) or read_file(*file)
    )
    for text in ("Herons wade.", "Herons fly far."):
        (docs / "new.txt").write_text(text)
        assert agent.search("herons").texts == [text]
    (docs / "new.txt").unlink()
    assert agent.search("herons").status == "empty"
    assert names == ["new.txt", "new.txt"]


def test_a_large_tree_rests_between_scans_but_serves_nothing_stale(agent, docs, monkeypatch):
    monkeypatch.setattr(library, "ALWAYS_SCANNED_ENTRIES", 0)
    monkeypatch.setattr(library, "REST_PER_SCAN_TIME", 10**9)
    agent.search("owls")
    (docs / "new.txt").write_text("Herons wade.")
    assert agent.search("herons").status == "empty"
    assert agent.visit("new.txt").texts == ["Herons wade."]
    (docs / "facts.jsonl").unlink()
    assert agent.search("owls").status == "empty"


def test_common_words_find_the_passage_that_has_them_all(agent, docs, monkeypatch):
    monkeypatch.setattr(index, "_RANKED_ROWS", 10)
    texts = [f"{word} {n}." for n in range(150) for word in ("Red", "Boat")] + ["A red boat."]
    (docs / "many.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    assert agent.search("red boat").texts[0] == "A red boat."


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_as_people_save_them(tools, tmp_path, encoding):
    record = json.dumps({"TITLE": 1903, "Text ": FACT}, ensure_ascii=False)
    (tmp_path / "A.JSONL").write_bytes(f"\r\n{record}\r\n\r\n".encode(encoding))
    (tmp_path / "B.MD").write_bytes(f"# Light\r\n\r\n{FACT}\r\n".encode(encoding))
    assert tools(docs=tmp_path / "A.JSONL").search("cafe").content == f"[A.JSONL#1903]\n{FACT}"
    assert tools(docs=tmp_path / "B.MD").visit("light").texts == [f"# Light\n\n{FACT}"]


@pytest.mark.parametrize("name", ["a.md", "a.txt", "a.jsonl"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_charset_that_a_text_only_mentions(tools, tmp_path, name, encoding):
    text = f"Write <meta charset=gb2312> first. {FACT}"
    record = json.dumps({"page_content": text}, ensure_ascii=False)
    (tmp_path / name).write_text(record if name == "a.jsonl" else text, encoding)
    assert tools(docs=tmp_path / name).search("cafe").texts == [text]


def test_a_comment_in_code_is_no_title(agent, docs):
    (docs / "build.md").write_text("Run:\n\n```sh\n# Remove it all\nmake clean\n```\n")
    assert agent.visit("build.md").content.startswith("[build.md]\n")


def test_addresses_are_taken_as_they_were_shown(agent, docs):
    (docs / "draft.md").write_text("Another.")
    (docs / "[draft] plan.md").write_text("Herons wade.")
    assert agent.visit(agent.search("herons").content.split("\n")[0]).texts == ["Herons wade."]
    (docs / "index.html").write_text("<a href='coast/'>The coast</a>")
    (docs / "coast" / "index.html").write_text("<p>Otters swim.</p>")
    assert "[coast/]" in agent.visit("index.html").content
    assert agent.visit("coast/").texts == ["Otters swim."]


def test_a_file_that_could_not_be_opened_is_tried_by_the_next_process(docs, home, monkeypatch):
    def offline(path):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", offline)
        assert "could not be opened" in library.Library(docs, home).report().problems[0]
    assert library.Library(docs, home).report() == (2, 3, 0, [])


def test_what_cannot_be_read_is_named_and_the_rest_is_served(agent, docs, caplog):
    (docs / "bad.pdf").write_text("no")
    (docs / "a.docx").write_text("no")
    (docs / "part.jsonl").write_text('{"text": "Herons wade."}\n{"text": \n[1]\n')
    assert agent.search("herons").sources == ["part.jsonl#1"]
    name, status, detail = check_tools(agent.settings)[0]
    assert (name, status) == ("documents", "ok")
    assert detail.startswith("files indexed: 3, documents: 4")
    for problem in ("a.docx: not a", "bad.pdf: unreadable", "part.jsonl: line 2, 3"):
        assert (problem in detail, caplog.text.count(problem)) == (True, 1)


def test_no_readable_document(tools, tmp_path):
    options = tools(docs=tmp_path).settings
    with pytest.raises(InputError, match="has no Markdown"):
        check_documents(options)
    (tmp_path / "a.md").write_text(" ")
    with pytest.raises(InputError, match=r"a\.md: unreadable: it is empty"):
        check_documents(options)
    (tmp_path / "a.md").write_text(FACT, "utf-8")
    check_documents(options)


def test_a_damaged_index_is_rebuilt(agent, home):
    before = agent.search("owls")
    [path] = home.glob("indexes/*.sqlite")
    path.write_bytes(b"damaged" * 999)
    assert agent.search("owls") == before


def test_an_unusable_home_is_an_outage(agent, home):
    home.write_text("")
    found = agent.search("owls")
    assert (found.status, "--home" in found.content) == ("outage", True)


def test_processes_and_threads_share_one_index(agent, docs, home):
    for n in range(150):
        (docs / f"{n}.txt").write_text(f"Crate number{n} left.")
    script = (
        "import sys; from expseek.settings import Settings; from expseek.tools import check_tools;"
        "print(check_tools(Settings(docs=sys.argv[1]))[0][2],"
        " {'trafilatura', 'tavily', 'pypdfium2'} & set(sys.modules))"
    )
    with ThreadPoolExecutor(6) as pool:
        command = [sys.executable, "-c", script, docs]
        other = pool.submit(subprocess.check_output, command, text=True)
        while not other.done() and not (home / "indexes").exists():
            time.sleep(0.005)
        found = list(pool.map(lambda n: agent.search(f"number{n}").sources, range(20)))
    assert found == [[f"{n}.txt"] for n in range(20)]
    assert other.result() == "files indexed: 152, documents: 153 set()\n"


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text() | st.sampled_from(['"', "NEAR(a b)", "a AND", "x:*", "\ud800", "\0"]))
def test_any_text_is_a_query_and_an_address(agent, text):
    assert agent.search(f"{text} voles").status == "ok"
    assert agent.visit(text, text).status in ("ok", "error")


@pytest.mark.parametrize(
    ("corpus", "tasks", "share"),
    [
        ("xquad/docs", "xquad/train.jsonl", 0.93),
        ("xquad/docs-zh", "xquad/zh.jsonl", 0.93),
        ("hotpotqa/corpus.jsonl", "hotpotqa/tasks.jsonl", 0.5),
    ],
)
def test_search_results_hold_the_answer(tools, shared_data, corpus, tasks, share):
    agent = tools(docs=shared_data / corpus)
    lines = (shared_data / tasks).read_text("utf-8").splitlines()[:100]
    held = [
        task["answer"].lower() in agent.search(task["question"]).content.lower()
        for task in map(json.loads, lines)
    ]
    assert sum(held) >= share * len(held)
