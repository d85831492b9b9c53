"""The SQLite tables that hold the documents, and their upkeep."""

import json
import sqlite3
from collections import Counter
from pathlib import Path, PurePosixPath

from expseek.text import terms
from expseek.tools.documents.files import IMAGE, content_type
from expseek.tools.documents.reading import Contents, Document
from expseek.tools.ranking import stems
from expseek.tools.splitting import chunks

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
