"""The SQLite tables that hold the documents: their upkeep, and finding by query or by name."""

import json
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import orjson

from expseek.errors import InputError
from expseek.text import terms
from expseek.tools.documents.contents import Contents, Document
from expseek.tools.documents.scanning import IMAGE, JSONL, content_type
from expseek.tools.observation import Hit
from expseek.tools.passages import chunks
from expseek.tools.ranking import best_first, bm25, query_stems, rarities, stems

# Raise this when the tables, or how text is read, split or stemmed, change.
VERSION = 4
EVERY_PASSAGE = ""
"""The stem that counts all passages."""

SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS files (
    name TEXT PRIMARY KEY, signature TEXT, problem TEXT, private_keys INTEGER
);
CREATE TABLE IF NOT EXISTS documents (
    id INTEGER PRIMARY KEY, file TEXT REFERENCES files ON DELETE CASCADE,
    address TEXT, title TEXT, page TEXT
);
CREATE TABLE IF NOT EXISTS aliases (
    alias TEXT, document INTEGER REFERENCES documents ON DELETE CASCADE
);
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY, document INTEGER REFERENCES documents ON DELETE CASCADE,
    stems TEXT, table_header TEXT, text TEXT
);
CREATE TABLE IF NOT EXISTS pictures (
    file TEXT PRIMARY KEY REFERENCES files ON DELETE CASCADE, fingerprint BLOB
);
CREATE TABLE IF NOT EXISTS captions (
    file TEXT REFERENCES files ON DELETE CASCADE, picture TEXT, text TEXT
);
CREATE TABLE IF NOT EXISTS frequencies (stem TEXT PRIMARY KEY, passages INTEGER) WITHOUT ROWID;
CREATE VIRTUAL TABLE IF NOT EXISTS matches USING fts5 (stems, content='', tokenize=ascii);
CREATE INDEX IF NOT EXISTS documents_by_file ON documents (file);
CREATE INDEX IF NOT EXISTS documents_by_address ON documents (address);
CREATE INDEX IF NOT EXISTS aliases_by_alias ON aliases (alias);
CREATE INDEX IF NOT EXISTS aliases_by_document ON aliases (document);
CREATE INDEX IF NOT EXISTS passages_by_document ON passages (document);
CREATE INDEX IF NOT EXISTS captions_by_file ON captions (file);
CREATE INDEX IF NOT EXISTS captions_by_picture ON captions (picture);
COMMIT;
"""

MAX_HITS = 12
_CANDIDATES = 80
_RANKED_ROWS = 1000
_QUERY_STEMS = 64
_NAMED_TITLE_BOOST = 1.3
_NAMED_CHOICES = 3


def alias(name: str) -> str:
    """A name without its case and punctuation, which small models change."""
    return " ".join(terms(name))


def erase_removed(database: sqlite3.Connection) -> None:
    """The words of a removed file stay in the search tables until this is done."""
    database.execute("DELETE FROM frequencies WHERE passages = 0")
    database.execute("INSERT INTO matches (matches) VALUES ('optimize')")


def remove_outdated(folder: Path) -> None:
    """An earlier version's index may hold text that this one leaves out."""
    for version in range(VERSION):
        for path in folder.glob(f"*-{version}.*"):
            path.unlink(missing_ok=True)


class Update:
    """Changes to the index, made within the caller's transaction and ended by `finish`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._frequencies: Counter[str] = Counter()

    def remove(self, name: str) -> None:
        rows = self._database.execute(
            "SELECT passages.id, stems FROM passages JOIN documents ON documents.id = document"
            " WHERE file = ?",
            (name,),
        ).fetchall()
        self._database.executemany(
            "INSERT INTO matches (matches, rowid, stems) VALUES ('delete', ?, ?)", rows
        )
        for _, stemmed in rows:
            self._frequencies.subtract({EVERY_PASSAGE, *stemmed.split()})
        self._database.execute("DELETE FROM files WHERE name = ?", (name,))

    def add(self, name: str, signature: str, contents: Contents) -> None:
        documents, problem, captions, private_keys = contents
        self._database.execute(
            "INSERT INTO files VALUES (?, ?, ?, ?)", (name, signature, problem, private_keys)
        )
        if content_type(name) == IMAGE:
            self._database.execute("INSERT INTO pictures VALUES (?, NULL)", (name,))
        self._database.executemany(
            "INSERT INTO captions VALUES (?, ?, ?)", [(name, *caption) for caption in captions]
        )
        for document in documents:
            self._add_document(name, document)

    def finish(self) -> None:
        self._database.executemany(
            "INSERT INTO frequencies VALUES (?, ?)"
            " ON CONFLICT (stem) DO UPDATE SET passages = passages + excluded.passages",
            self._frequencies.items(),
        )

    def _add_document(self, name: str, document: Document) -> None:
        address, page = document
        path = PurePosixPath(name)
        document_id = self._database.execute(
            "INSERT INTO documents VALUES (NULL, ?, ?, ?, ?)",
            (name, address, page["title"], json.dumps(page, ensure_ascii=False)),
        ).lastrowid
        names = (address, name, path.name, path.stem, page["title"], f"{address} {page['title']}")
        self._database.executemany(
            "INSERT INTO aliases VALUES (?, ?)",
            [(known, document_id) for known in set(map(alias, names)) if known],
        )
        title = stems(page["title"])
        if address == name:
            title += [stem for stem in stems(path.stem) if stem not in title]
        text = "\n\n".join([page["text"], *page["margins"]])
        first_line, _, rest = text.partition("\n")
        if rest and alias(first_line) == alias(page["title"]):
            text = rest
        for chunk in chunks(text):
            stemmed = title + stems(chunk.in_context(text))
            self._add_passage(document_id, stemmed, chunk.quotes(text))

    def _add_passage(self, document_id: int | None, stemmed: list[str], quotes: list[str]) -> None:
        *table_header, text = quotes
        joined = " ".join(stemmed)
        passage_id = self._database.execute(
            "INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)",
            (document_id, joined, "".join(table_header), text),
        ).lastrowid
        self._database.execute(
            "INSERT INTO matches (rowid, stems) VALUES (?, ?)", (passage_id, joined)
        )
        self._frequencies.update({EVERY_PASSAGE, *stemmed})


def search(database: sqlite3.Connection, query: str) -> list[tuple[str, Hit]]:
    """The best passages, each with the name of its file."""
    wanted = query_stems(query)
    frequencies = dict(
        database.execute(
            "SELECT stem, passages FROM frequencies"
            " WHERE stem IN (SELECT value FROM json_each(?)) AND passages > 0",
            (json.dumps([EVERY_PASSAGE, *wanted]),),
        )
    )
    total = frequencies.pop(EVERY_PASSAGE, 0)
    rows = _all_at_once(
        database,
        "stems, file, address, title, text, table_header, id",
        "SELECT stems, file, address, title, text, table_header, passages.id"
        " FROM passages JOIN documents ON documents.id = document"
        " WHERE passages.id IN (SELECT value FROM json_each(?))",
        json.dumps(_candidates(database, frequencies)),
    )
    rows.sort(key=lambda row: (row[2], row[6]))
    scores = bm25([row[0].split() for row in rows], wanted, rarities(frequencies, total))
    words = f" {alias(query)} "
    titles = {row[3] for row, score in zip(rows, scores, strict=True) if score}
    named = {title for title in titles if _names(words, title)}
    scores = [
        score * (_NAMED_TITLE_BOOST if row[3] in named else 1)
        for score, row in zip(scores, rows, strict=True)
    ]
    best = [rows[at] for at in best_first(scores)[:MAX_HITS] if scores[at]]
    return [
        (file, Hit(source=address, title=title, text=text, table_header=table_header))
        for _, file, address, title, text, table_header, _ in best
    ]


def _all_at_once(database: sqlite3.Connection, columns: str, query: str, value: str) -> list[Any]:
    """As one value: sqlite3 gives up the GIL at each row, and then queues behind busy threads."""
    packed = f"SELECT json_group_array(json_array({columns})) FROM ({query})"
    return list(orjson.loads(database.execute(packed, (value,)).fetchone()[0]))


def _names(words: str, title: str) -> bool:
    """Whether the query's words hold the whole title, apart from a qualifier in brackets."""
    name = alias(title.partition(" (")[0])
    return bool(name) and f" {name} " in words


def _candidates(database: sqlite3.Connection, frequencies: dict[str, int]) -> list[int]:
    """Ranking every passage that holds a common word would take time in step with the index.

    So SQLite ranks only those with a rare word, and adds some that hold many of the words at once.
    """

    def matching(stems: list[str], operator: str, order: str = "rowid") -> list[int]:
        rows = _all_at_once(
            database,
            "rowid",
            f"SELECT rowid FROM matches WHERE matches MATCH ? ORDER BY {order} LIMIT {_CANDIDATES}",
            f" {operator} ".join(f'"{stem}"' for stem in stems),
        )
        return [rowid for (rowid,) in rows]

    by_rarity = sorted(frequencies, key=frequencies.__getitem__)[:_QUERY_STEMS]
    rare = sum(rows <= _RANKED_ROWS for rows in accumulate(map(frequencies.__getitem__, by_rarity)))
    found = matching(by_rarity[:rare], "OR", "rank") if rare else []
    together: list[int] = []
    for end in range(len(by_rarity), rare, -1):
        together += matching(by_rarity[rare:end], "AND")
        if len(together) >= _CANDIDATES // 4:
            break
    return found + together


def find(database: sqlite3.Connection, names: tuple[str, ...]) -> tuple[str, Document] | None:
    """The document with one of these addresses, titles or file names, with the name of its file."""
    by_alias = "id IN (SELECT document FROM aliases WHERE alias = ?)"
    exact = [("address = ?", name) for name in names]
    for condition, value in [*exact, *((by_alias, alias(guess)) for guess in _guesses(names[-1]))]:
        rows = database.execute(
            f"SELECT file, address, page FROM documents WHERE {condition} LIMIT {_NAMED_CHOICES}",
            (value,),
        ).fetchall()
        if len(rows) > 1:
            choices = " ".join(f"[{address}]" for _, address, _ in rows)
            raise InputError(f"several documents have that name, such as {choices}")
        for file, address, page in rows:
            return file, Document(address, json.loads(page))
    return None


def _guesses(name: str) -> Iterator[str]:
    """What a mangled address may have meant. None is ever opened as a path."""
    name = unquote(name)
    path, _, fragment = name.partition("#")
    parts = re.split(r"[/\\]", path.removeprefix("./").rstrip("/"))
    if ".." in parts:
        return
    if path.endswith("/"):
        yield f"{path}index.html"
    yield name
    if path.startswith(("/", "file:")) or any(part.startswith(".") for part in parts):
        return
    if fragment and content_type(path) == JSONL:
        yield fragment
    else:
        yield from (path, parts[-1], parts[-1].rpartition(".")[0])
