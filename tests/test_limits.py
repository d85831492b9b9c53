"""Input past a limit is refused in one line. tests/support/limit_trials.py tries the real sizes."""

import json
from pathlib import Path

import pytest

from expseek.errors import InputError
from expseek.evaluation import task_rows
from expseek.knowledge.formats import parsing
from expseek.settings import Settings
from expseek.tools import bounded, extraction
from expseek.tools.documents import contents, library_for
from tests.support.oversized import laughing_skill, repeating_pdf, workbook_of

LINE = b"BT /F 12 Tf 20 700 Td (Herons wade.) Tj ET\n"


def written(name, data):
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return name


def assert_refused(outcome, words):
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert words in outcome.err


TASK_FILES = {
    "rows.csv": ("question\n" + "q\n" * 101, "more than 100 rows"),
    "rows.jsonl": ('{"question": "q"}\n' * 101, "more than 100 rows"),
    "lists.json": ('{"question": "q", "x": [' + "[]," * 30_000 + "[]]}", "cells, values and lines"),
    "wide.csv": ("question" + ",x" * 1000 + "\nq" * 90, "more than 50,000 cells"),
    "far.xlsx": (workbook_of(b'<row r="2000000000"><c><v>1</v></c></row>'), "with the empty ones"),
    "deep.json": (
        '{"question": "q", "answer": ' + "[" * 700 + "]" * 700 + "}",
        "nested too deeply",
    ),
    "list.tsv": ("question\tanswer\nq\t[" + "'a'," * 26_000 + "]", "line 2: a list is longer"),
}
IMPORTS = {
    "many.json": (json.dumps({f"E{n}": "Look." for n in range(101)}), "limit of 100 entries"),
    "list.json": (json.dumps([{}] * 101), "limit of 100 entries"),
    "lists.json": ("[" * 2_000_001, "lists and objects"),
    "long.md": ("---\nname: a\ndescription: b\n---\n" + "word " * 41_000, "200,000 characters"),
    "header.md": ("---\nname: " + "a" * 500_000 + "\n---\nBody", "its fields are over"),
    "aliases.md": (laughing_skill(), "a YAML alias"),
}


@pytest.mark.parametrize("name", TASK_FILES)
def test_task_files(cli, monkeypatch, name):
    monkeypatch.setattr(task_rows, "MAX_ROWS", 100)
    monkeypatch.setattr(task_rows, "MAX_VALUES", 50_000)
    data, words = TASK_FILES[name]
    assert_refused(cli("eval", written(name, data)), words)


@pytest.mark.parametrize("name", IMPORTS)
def test_imports(cli, monkeypatch, home, name):
    monkeypatch.setattr(parsing, "MOST_ENTRIES", 100)
    data, words = IMPORTS[name]
    assert_refused(cli("kb", "import", written(name, data)), words)
    assert not home.exists()


def test_documents_past_a_limit_are_skipped_and_named(monkeypatch, tmp_path):
    monkeypatch.setattr(contents, "MAX_RECORDS", 3)
    monkeypatch.setattr(contents, "MAX_RECORD_CHARS", 50)
    (docs := tmp_path / "docs").mkdir()
    with (docs / "big.txt").open("wb") as file:
        file.truncate(contents.MAX_TEXT_MB * 10**6 + 1)
    for name, text, count in [("fits", "a", 3), ("long", "a" * 50, 1), ("many", "a", 4)]:
        written(docs / f"{name}.jsonl", f'{{"text": "{text}"}}\n' * count)
    written(docs / "tags.html", "<br>" * (extraction.MAX_HTML_TAGS + 1))
    report = library_for(Settings(docs=docs)).report()
    assert report.documents == 3
    assert report.problems == [
        "big.txt: it is larger than 100 MB: split it",
        "long.jsonl: line 1 is longer than 50 characters: split it",
        "many.jsonl: it has more than 3 lines: split it",
        "tags.html: refused: the page has more than 300,000 tags",
    ]


def test_a_pdf_that_eats_time_is_stopped_and_the_next_is_read(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(extraction, "MAX_READING_SECONDS", 0.3)
        with pytest.raises(InputError, match=r"takes more than 0\.3 s"):
            extraction.read_page(repeating_pdf(LINE * 10_000, pages=3000), "application/pdf", "")
    assert (
        extraction.read_page(repeating_pdf(LINE), "application/pdf", "")["text"] == "Herons wade."
    )


def test_a_parser_that_eats_memory_ends_alone():
    with pytest.raises(InputError, match="1,500 MB"):
        bounded.bounded(20, bytearray, (bounded.MAX_MEMORY_MB + 1) * 10**6)


def test_a_large_page_reads_like_a_small_one():
    page = "<title>Birds</title><p>Herons wade.</p><a href='/more'>More</a>"
    small, large = (
        extraction.read_page(
            (page + f"<!--{' ' * size}-->").encode(), "text/html", "https://a.example/"
        )
        for size in (0, 400_000)
    )
    assert small == large and "Herons wade." in large["text"]
