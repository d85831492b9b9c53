"""Finds the images among the user's documents by what is said of them, or by how they look."""

import logging
import re
import sqlite3

from expseek.errors import InputError
from expseek.images import read_image_file, thumbnail
from expseek.tools.documents.library import Library
from expseek.tools.observation import Hit
from expseek.tools.ranking import best_first, relevance

MAX_HITS = 8
_SIDE = 16
_MOST_DIFFERENCE = 0.2
_MOST_TINT = 24
_NOISE = 40
_PICTURES_PER_COMMIT = 100
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z\d])")

logger = logging.getLogger(__name__)


def by_text(library: Library, query: str) -> list[Hit]:
    hits = list(library.transact(_described, rescan=True).values())
    paths = (hit["source"].rpartition(".")[0] for hit in hits)
    texts = [
        f"{path} {_WORD_START.sub(' ', path)} {hit['text']}"
        for path, hit in zip(paths, hits, strict=True)
    ]
    scores = relevance(texts, query)
    return [hits[at] for at in best_first(scores)[:MAX_HITS] if scores[at]]


def by_image(library: Library, data: bytes) -> list[Hit]:
    """Copies of the picture, closest first, though rescaled or recompressed."""
    _add_fingerprints(library)
    rows = library.transact(
        lambda database: database.execute(
            "SELECT file, fingerprint FROM pictures WHERE length(fingerprint) ORDER BY file"
        ).fetchall()
    )
    likeness = _likeness(_fingerprint(data, "to look for"), [known for _, known in rows])
    names = [rows[at][0] for at in best_first(likeness)[:MAX_HITS] if likeness[at] > 0]
    hits = library.transact(_described)
    return [hits[name] for name in names if name in hits]


def _described(database: sqlite3.Connection) -> dict[str, Hit]:
    rows = database.execute(
        "SELECT pictures.file, group_concat(text || ' (in ' || captions.file || ')', '; ')"
        " FROM pictures LEFT JOIN captions ON picture = pictures.file AND text != ''"
        " GROUP BY pictures.file ORDER BY pictures.file"
    )
    return {name: Hit(source=name, title="", text=text or "") for name, text in rows}


def _add_fingerprints(library: Library) -> None:
    """Pictures are decoded only here, so that a folder of photos does not slow other searches."""
    pending = library.transact(
        lambda database: database.execute(
            "SELECT name, signature FROM pictures JOIN files ON name = file"
            " WHERE fingerprint IS NULL"
        ).fetchall(),
        rescan=True,
    )
    for start in range(0, len(pending), _PICTURES_PER_COMMIT):
        batch = pending[start : start + _PICTURES_PER_COMMIT]
        _save(library, [(_of_file(library, name), name, signature) for name, signature in batch])


def _save(library: Library, rows: list[tuple[bytes, str, str]]) -> None:
    library.transact(
        lambda database: database.executemany(
            "UPDATE pictures SET fingerprint = ?"
            " WHERE file = (SELECT name FROM files WHERE name = ? AND signature = ?)",
            rows,
        )
    )


def _of_file(library: Library, name: str) -> bytes:
    try:
        return _fingerprint(read_image_file(library.folder / name, name), name)
    except InputError as error:
        logger.warning("Skipped: %s", error)
        return b""


def _fingerprint(data: bytes, name: str) -> bytes:
    """A tiny picture. Hashes of one bit a cell flip at random on the flat parts of diagrams."""
    return thumbnail(data, name, _SIDE).tobytes()


def _likeness(wanted: bytes, known: list[bytes]) -> list[float]:
    """Above 0 where the average colour is close, and so is the pattern relative to its contrast."""
    import numpy as np

    cells = np.frombuffer(b"".join([wanted, *known]), np.uint8).reshape(-1, _SIDE**2, 3)
    colours = cells.mean(axis=1, dtype=np.float32)
    patterns = (cells - colours[:, None]).reshape(len(cells), -1)
    contrast = np.linalg.norm(patterns, axis=1)
    difference = np.linalg.norm(patterns - patterns[0], axis=1) / (contrast + contrast[0] + _NOISE)
    is_close = np.abs(colours - colours[0]).max(axis=1) <= _MOST_TINT
    return [float(score) for score in ((_MOST_DIFFERENCE - difference) * is_close)[1:]]
