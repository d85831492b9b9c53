"""Rows from an Excel workbook."""

import io
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from expseek.errors import InputError
from expseek.evaluation.task_rows.limits import check_size, check_values, limited
from expseek.evaluation.task_rows.table import NO_HEADER, Line, Row, below_header, is_blank


def workbook_rows(path: Path, data: bytes) -> list[Row]:
    sheets = {
        name: below_header(lines, delimited=False) for name, lines in _sheets(path, data).items()
    }
    found = {name: rows for name, rows in sheets.items() if rows}
    if len(found) > 1:
        names = " and ".join(map(repr, found))
        raise InputError(f"{path}: the sheets {names} each hold tasks: hide or delete all but one")
    if all(rows is None for rows in sheets.values()):
        raise InputError(f"{path}, row 1: {NO_HEADER}")
    return next(iter(found.values()), [])


def _sheets(path: Path, data: bytes) -> dict[str, list[Line]]:
    import openpyxl

    sheets = {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        check_size(path, unpacked)
        with (
            warnings.catch_warnings(action="ignore"),
            closing(
                openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            ) as book,
        ):
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs write wrong ones.
                    place = f"{path}, sheet {sheet.title!r}"
                    sheets[sheet.title] = limited(place, _sheet_lines(place, sheet))
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError, OSError) as error:
        raise InputError(f"{path} is not a readable .xlsx workbook ({error})") from None
    return sheets


def _sheet_lines(place: str, sheet: Any) -> Iterator[Line]:
    count = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        count += len(cells) + 1  # Gaps are filled in, so a small file can hold billions.
        check_values(place, count, "cells, with the empty ones")
        values = [_shown(cell) for cell in cells]
        if not all(map(is_blank, values)):
            yield Line(f"{place}, row {number}", values)


def _shown(cell: Any) -> Any:
    """A spreadsheet keeps 12% as 0.12, and 007 as 7."""
    if cell.data_type == "e":
        return None
    if cell.data_type == "n" and cell.value is not None:
        if cell.number_format.endswith("%"):
            return f"{cell.value * 100:.12g}%"
        if set(cell.number_format) == {"0"} and isinstance(cell.value, int):
            return str(cell.value).zfill(len(cell.number_format))
    return cell.value
