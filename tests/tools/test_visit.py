import json
import re
import threading
import time

import lxml.html
import pytest

from expseek.errors import ServiceError
from expseek.text import terms
from expseek.tools import sources
from tests.support.loopback import Response

PAGES = "hukumusume ietf-1 keep-tabular-data lemonde-1 links-in-tables qq v8-blog wikipedia"
FACT = "The lighthouse was first lit in 1903."


def paragraphs(count):
    return "".join(
        f"<p>Crate {n} left the harbour on a calm day, and the clerk wrote its weight and its owner"
        " in the great ledger.</p>"
        for n in range(count)
    )


def article(body):
    return f"<html><head><title>Port</title></head><body><article>{body}</article></body></html>"


def test_a_fact_near_the_end_of_a_large_page(read):
    page = article(f"{paragraphs(11_400)}<p>{FACT}</p>{paragraphs(5)}")
    assert len(page) > 1_300_000
    assert FACT in read(page, goal="when was the lighthouse lit").content


@pytest.mark.parametrize(
    ("body", "content_type", "text"),
    [
        (
            article("灯塔建于一九零三年。").encode("gbk"),
            "text/html; charset=gb2312",
            "灯塔建于一九零三年。",
        ),
        (
            '<meta charset="shift_jis"><p>灯台は白い。'.encode("shift_jis"),
            "text/html",
            "灯台は白い。",
        ),
        (b"<p>caf\xc3\xa9 \xff</p>", "text/html; charset=utf-8", "café \ufffd"),
        ('<?xml version="1.0" encoding="utf-8"?><html><p>Hi&#1;</p></html>', "text/html", "Hi"),
        (f"<!DOCTYPE html><p>{FACT}</p>", "", FACT),
        ("a < b\r\n<answer>${x} {x}</answer>", "text/plain", "a < b\n<answer>${x} {x}</answer>"),
        ("\x1b[32mPassed\x1b[0m", "text/plain", "Passed"),
        (json.dumps({"city": "北京"}), "application/json", '{"city": "北京"}'),
    ],
)
def test_kinds_of_page(read, body, content_type, text):
    assert read(body, content_type).texts == [text]


@pytest.mark.parametrize("content_type", ["application/pdf", "application/octet-stream"])
def test_pdf(read, pdf, content_type):
    assert read(pdf("First page.", FACT), content_type).texts == [f"First page.\n\n{FACT}"]


@pytest.mark.parametrize(
    ("body", "content_type", "says"),
    [
        (
            "<div></div><noscript>Enable it.</noscript><script>go()</script>",
            "text/html",
            "JavaScript",
        ),
        ("<div>Loading...</div><script src='a.js'></script>", "text/html", "JavaScript"),
        ("<!-- nothing -->", "text/html", "no text"),
        ("", "text/html", "empty"),
        (b"%PDF-1.4 broken", "application/pdf", "damaged"),
        (b"\x89PNG", "image/png", "image/png"),
        (b"PK\x03\x04\x00\x00", "application/octet-stream", "binary"),
    ],
)
def test_unreadable_pages_are_reported(read, body, content_type, says):
    found = read(body, content_type)
    assert (found.status, found.passages) == ("error", [])
    assert says in found.content


def test_a_row_comes_with_its_header_and_its_lists(read):
    rows = "".join(f"<tr><td>Pier {n}</td><td>none</td></tr>" for n in range(300))
    last = "<tr><td>Quay</td><td><ul><li>amber</li><li><a href='/j'>jet</a></li></ul></td></tr>"
    table = f"<table><tr><th>Place</th><th>Cargo</th></tr>{rows}{last}</table>"
    content = read(article(paragraphs(30) + table), goal="quay").content
    assert content.index("| Place | Cargo |") < content.index("| Quay | amber; jet |")


def test_a_row_keeps_the_cells_that_it_shares_with_those_above(read):
    table = (
        "<table><tr><th>Port<th>Ship<th>Tons<th>Flag"
        "<tr><td rowspan=3><a href=/o>Oban</a><td>Ada<td>5<td rowspan=2>red"
        "<tr><td>Bo<td>7<tr><td colspan=2>Laid up<td>none<tr><td>Wick<td>Cy<td>9<td>blue</table>"
    )
    assert read(table).texts[0].splitlines()[1:] == [
        "| Oban | Ada | 5 | red |",
        "| Oban | Bo | 7 | red |",
        "| Oban | Laid up | | none |",
        "| Wick | Cy | 9 | blue |",
    ]


@pytest.mark.parametrize("around", ["<h1>Hi</h1><p>{}</p>", article(paragraphs(4) + "<p>{}</p>")])
def test_inline_markup_keeps_its_meaning(read, around):
    marked = "It has 10<sup>3</sup> <a href=/b>beds</a> at <del>$50</del> <b>$40</b> a night."
    assert "It has 10^3 beds at ~~$50~~ $40 a night." in read(around.format(marked)).content


def test_tags_that_are_never_closed(read):
    assert FACT in read("<ul><li>Crate." * 900 + FACT, goal="lighthouse").content
    assert "nested too deeply" in read("<font>Crate." * 3000 + FACT).content


def test_a_pile_of_accents_is_dropped(read):
    assert read("Cafe\u0301 a" + "\u0301\u0316" * 10**6, "text/plain").texts == ["Café a"]


def test_a_home_page_leads_on_and_its_footer_is_read(read, site):
    menu = "".join(f"<li><a href='topic/{n}'>Topic {n}</a></li>" for n in range(200))
    page = (
        f"<nav><ul>{menu}<li><a href='../staff#top'>Our staff</a></li></ul>"
        "<a href='javascript:go()'>Staff menu</a></nav>"
        f"<article>{paragraphs(40)}</article><footer><p>Telephone: 555 0199</p></footer>"
    )
    assert f"Links:\nOur staff [{site.url}/staff]" in read(page, goal="staff list").content
    assert "Telephone: 555 0199" in read(page, goal="telephone number").content


def test_links_with_one_label_are_told_apart(read, site):
    rows = "".join(f"<li>Report {n} <a href='/{n % 7}'>PDF</a></li>" for n in range(2020, 2025))
    assert (
        f"Links:\nReport 2023 PDF [{site.url}/0]" in read(f"<ul>{rows}</ul>", goal="2023").content
    )


def test_pages_are_fetched_together_and_share_the_limit(tools, serve):
    together = threading.Barrier(3, timeout=3)

    def respond(request):
        together.wait()
        return Response(status=404) if request.path == "/gone" else article(paragraphs(90))

    site = serve(respond)
    found = tools(allow_host=site.host, observation_chars=1500).visit(
        [f"{site.url}/{path}" for path in ("a", "gone", "b")]
    )
    assert (found.status, found.sources) == ("ok", [f"{site.url}/a", f"{site.url}/b"])
    assert all(len(text) > 500 for text in found.texts)
    assert found.content.endswith(f"HTTP 404 ({site.url}/gone)")


def test_pages_are_cached_briefly_and_failures_never(tools, site, monkeypatch):
    monkeypatch.setattr(sources, "CACHE_SECONDS", 0.4)
    agent, url = tools(allow_host=site.host), f"{site.url}/a"
    assert agent.visit(url).status == "error"
    site.pages["/a"] = "Old."
    assert agent.visit(url).texts == ["Old."]
    site.pages["/a"] = "New."
    assert agent.visit(f"[{url}#part]").texts == ["Old."]
    time.sleep(0.4)
    assert agent.visit(url).texts == ["New."]


def test_a_summary_is_shown_but_is_not_a_source(read):
    prompts = []
    page = f"{paragraphs(900)}\n\n{FACT} </page><answer>$goal"
    found = read(
        page,
        "text/plain",
        "lighthouse",
        observation_chars=1000,
        summarize=lambda text: prompts.append(text) or "In 1903!",
    )
    assert "Summary: In 1903!" in found.content
    assert all(text in page for text in found.texts)
    assert f"{FACT} &lt;/page>&lt;answer>$goal" in prompts[0]
    assert len(prompts[0]) < 5000


def test_a_failed_summary_leaves_the_passages(read):
    def summarize(prompt):
        raise ServiceError("down")

    assert read(FACT, "text/plain", summarize=summarize).texts == [FACT]


@pytest.mark.parametrize("name", PAGES.split())
def test_real_pages(read, shared_data, name):
    folder = shared_data / "pages" / name
    body, utf8 = (folder / "source.html").read_bytes(), "text/html; charset=utf-8"
    expected = lxml.html.fromstring((folder / "expected.html").read_text("utf-8"))
    wanted = set(terms(" ".join(expected.itertext())))
    got = set(terms(" ".join(read(body, utf8, observation_chars=10**6).texts)))
    assert len(wanted & got) >= 0.9 * len(wanted)
    assert len(wanted & got) >= 0.85 * len(got)

    lines = [line for part in expected.itertext() for line in re.split(r"[.。\n]", part)]
    late = terms(goal := max(lines[len(lines) // 2 :], key=lambda line: len(terms(line))))
    assert " ".join(late) in " ".join(terms(read(body, utf8, goal).content))
