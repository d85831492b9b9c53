"""Finds a table's header, and names the cells below it."""

from itertools import zip_longest
from typing import Any, NamedTuple

from expseek.errors import InputError
from expseek.evaluation.task_columns import field_of
from expseek.evaluation.task_rows.limits import check_values

HEADER_WITHIN = 30
_NAMED_WITHIN = 20_000
NO_HEADER = "no header with a question column: name one 'question', 'problem' or 'prompt'"


class Row(NamedTuple):
    place: str
    values: list[tuple[str, Any]]


class Line(NamedTuple):
    place: str
    cells: list[Any]


def is_blank(cell: Any) -> bool:
    return cell is None or not str(cell).strip()


def header_score(line: Line) -> int:
    fields = set(map(field_of, line.cells[:_NAMED_WITHIN])) - {None}
    return len(fields) if "question" in fields else 0


def below_header(lines: list[Line], *, delimited: bool) -> list[Row] | None:
    """The header is the early line that names the most fields: a title may name one too."""
    header = max(lines[:HEADER_WITHIN], key=header_score, default=None)
    if header is None or not header_score(header):
        return None
    names = ["" if is_blank(cell) else str(cell).strip() for cell in header.cells]
    check_values(f"the table below {header.place}", len(names) * len(lines), "cells")
    rows = []
    for place, cells in lines[lines.index(header) + 1 :]:
        if delimited and not all(map(is_blank, cells[len(names) :])):
            raise InputError(
                f"{place}: {len(cells)} cells under a header of {len(names)}: "
                "put quotes around a cell that holds the separator, or in Markdown write \\|"
            )
        if cells != header.cells:
            rows.append(Row(place, list(zip_longest(names, cells[: len(names)]))))
    return rows
