"""Finds passages by query, and documents by name, with work that the index's size does not set."""

import json
import re
import sqlite3
from collections.abc import Iterator
from itertools import accumulate
from typing import Any
from urllib.parse import unquote

import orjson

from expseek.errors import InputError
from expseek.tools.documents.files import JSONL, content_type
from expseek.tools.documents.index import EVERY_PASSAGE, alias
from expseek.tools.documents.reading import Document
from expseek.tools.observation import Hit
from expseek.tools.ranking import best_first, bm25, query_stems, rarities

MAX_HITS = 12
_CANDIDATES = 80
_RANKED_ROWS = 1000
_QUERY_STEMS = 64
_NAMED_TITLE_BOOST = 1.3
_NAMED_CHOICES = 3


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
