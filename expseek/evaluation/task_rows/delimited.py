"""Rows from text with a separator between its cells."""

import csv
import re
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path

from expseek.errors import InputError
from expseek.evaluation.task_rows.limits import MAX_BYTES, limited
from expseek.evaluation.task_rows.table import (
    HEADER_WITHIN,
    NO_HEADER,
    Line,
    Row,
    below_header,
    header_score,
    is_blank,
)

_NO_SEPARATOR = "\x1f"  # First, so that a file of one column keeps its commas.
_SEPARATORS = (_NO_SEPARATOR, ",", "\t", ";", "|")
_TEXT_LINE = re.compile(r".*\n|.+")
_MARKDOWN_RULE = re.compile(r"(?=.*\|)[ |:]*+-[ |:-]*+")
_MARKDOWN_BAR = re.compile(r"(?<!\\)\|")


def delimited_rows(path: Path, text: str) -> list[Row]:
    csv.field_size_limit(MAX_BYTES)

    def first_lines(separator: str) -> Iterator[Line]:
        return islice(_split(path, text, separator, strict=False), HEADER_WITHIN)

    def fit(separator: str) -> int:
        return max(map(header_score, first_lines(separator)), default=0)

    separator = max(_SEPARATORS, key=fit)
    if not fit(separator):
        raise InputError(f"{path}, line 1: {NO_HEADER}")
    is_markdown = separator in (_NO_SEPARATOR, "|") and any(
        header_score(above) and _MARKDOWN_RULE.fullmatch("|".join(line.cells))
        for above, line in pairwise(first_lines(separator))
    )
    lines = _markdown(path, text) if is_markdown else _split(path, text, separator, strict=True)
    if (rows := below_header(limited(path, lines), delimited=True)) is None:
        raise InputError(f"{path}, line 1: {NO_HEADER}")
    return rows


def _markdown(path: Path, text: str) -> Iterator[Line]:
    """Quotation marks are plain text here, and so is the prose around the table."""
    for number, match in enumerate(_TEXT_LINE.finditer(text), 1):
        line = match[0].strip()
        if "|" in line and not _MARKDOWN_RULE.fullmatch(line):
            cells = _MARKDOWN_BAR.split(line.removeprefix("|"))
            if not cells[-1]:
                cells.pop()
            yield Line(f"{path}, line {number}", [c.replace("\\|", "|").strip() for c in cells])


def _split(path: Path, text: str, separator: str, *, strict: bool) -> Iterator[Line]:
    reader = csv.reader(
        (line[0] for line in _TEXT_LINE.finditer(text)),
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
    )
    number = 1
    try:
        for cells in reader:
            if not all(map(is_blank, cells)):
                yield Line(f"{path}, line {number}", cells)
            number = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{path}, line {number}: a quotation mark is not closed at the end of its cell: "
            'put the whole cell in quotes, and write "" for each one inside it'
        ) from None
