"""Rows from text with a separator between its cells."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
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
_MARKDOWN_RULE = re.compile(r" *(:?-+:?)? *")


def delimited_rows(path: Path, text: str) -> list[Row]:
    csv.field_size_limit(MAX_BYTES)

    def fit(separator: str) -> int:
        lines = _split(path, text, separator, strict=False)
        return max((header_score(line) for line in islice(lines, HEADER_WITHIN)), default=0)

    separator = max(_SEPARATORS, key=fit)
    if not fit(separator):
        raise InputError(f"{path}, line 1: {NO_HEADER}")
    lines = limited(path, _split(path, text, separator, strict=True))
    if separator == "|":
        lines = [line for line in lines if not all(map(_MARKDOWN_RULE.fullmatch, line.cells))]
    return below_header(lines, delimited=True) or []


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
