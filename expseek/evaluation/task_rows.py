"""Reads a JSON, delimited, Excel or Parquet file as rows of named values."""

import csv
import io
import json
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import islice, pairwise, zip_longest
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from expseek.errors import InputError
from expseek.evaluation.task_cells import field_of
from expseek.text import one_line

_FENCE = re.compile(r"\A```\w*$|^```\s*\Z", re.M)

_BETWEEN_OBJECTS = re.compile(r"(?:[\s,\[\]\ufeff]++|(?:#|//).*+)*+")

_NO_SEPARATOR = "\x1f"  # First, so that a file of one column keeps its commas.
_SEPARATORS = (_NO_SEPARATOR, ",", "\t", ";", "|")
_TEXT_LINE = re.compile(r".*\n|.+")
_MARKDOWN_RULE = re.compile(r"(?=.*\|)[ |:]*+-[ |:-]*+")
_MARKDOWN_BAR = re.compile(r"(?<!\\)\|")

_MOST_ROWS_AT_ONCE = 1024

_HEADER_WITHIN = 30
_NAMED_WITHIN = 20_000
_NO_HEADER = "no header with a question column: name one 'question', 'problem' or 'prompt'"

Item = TypeVar("Item")

MAX_MEGABYTES = 100
MAX_ROWS = 250_000
MAX_VALUES = 10_000_000
MAX_BYTES = MAX_MEGABYTES * 1_000_000


class Row(NamedTuple):
    place: str
    values: list[tuple[str, Any]]


class _Line(NamedTuple):
    place: str
    cells: list[Any]


def read_rows(path: Path) -> list[Row]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    _check_size(path, len(data))
    if data.startswith(b"PK\x03\x04"):
        return _workbook_rows(path, data)
    if data.startswith(b"PAR1"):
        return _parquet_rows(path, data)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: not UTF-8 text: save the file as UTF-8 or as .xlsx"
        ) from None
    _check_values(path, sum(map(data.count, b",;|\t[{\r\n")), "cells, values and lines")
    text = _FENCE.sub("", re.sub(r"\r+\n?", "\n", text))
    suffix = path.suffix.lower()
    if "json" in suffix or (
        suffix not in (".csv", ".tsv") and text.lstrip().startswith(("{", "["))
    ):
        return _limited(path, _json_rows(path, text))
    return _delimited_rows(path, text) if text.strip() else []


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    """An array and JSON Lines are both read as a series of objects, each with its line."""
    decoder = json.JSONDecoder(strict=False)
    line, start, end = 1, 0, 0
    while (gap := _BETWEEN_OBJECTS.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {line}: not valid JSON ({error})") from None
        yield from _objects(f"{path}, line {line}", value)
    if text.lstrip().startswith("[") and not text.rstrip().endswith("]"):
        raise InputError(f"{path}, line {line}: the list is cut off after this task")


def _objects(place: str, value: Any) -> Iterator[Row]:
    """The object itself, or the tasks that it wraps at any depth, as in {"data": [...]}."""
    if not isinstance(value, dict):
        raise InputError(f'{place}: expected an object such as {{"question": ..., "answer": ...}}')
    wrapped = {} if _is_task(value) else {k: v for k, v in value.items() if _holds_tasks(v)}
    if not wrapped:
        yield Row(place, list(value.items()))
        return
    if len(wrapped) > 1:
        raise InputError(f"{place}: {' and '.join(map(repr, wrapped))} each hold tasks: keep one")
    [(key, items)] = wrapped.items()
    if isinstance(items, dict):
        yield from _objects(f"{place}, {key!r}", items)
        return
    for number, item in enumerate(items, 1):
        if not _is_empty_group(item):
            yield from _objects(f"{place}, item {number} of {key!r}", item)


def _holds_tasks(value: Any) -> bool:
    if isinstance(value, list):
        return any(_is_task(item) or _holds_tasks(item) for item in value)
    return isinstance(value, dict) and any(map(_holds_tasks, value.values()))


def _is_empty_group(value: Any) -> bool:
    """Such as a paragraph about which nothing is asked."""
    if not isinstance(value, dict) or {"question", "answer"} & set(map(field_of, value)):
        return False
    lists = [items for items in value.values() if isinstance(items, list)]
    return bool(lists) and all(_is_empty_group(item) for items in lists for item in items)


def _is_task(value: Any) -> bool:
    return isinstance(value, dict) and any(
        field_of(key) == "question" and isinstance(item, str) for key, item in value.items()
    )


def _delimited_rows(path: Path, text: str) -> list[Row]:
    csv.field_size_limit(MAX_BYTES)

    def first_lines(separator: str) -> Iterator[_Line]:
        return islice(_split(path, text, separator, strict=False), _HEADER_WITHIN)

    def fit(separator: str) -> int:
        return max(map(_header_score, first_lines(separator)), default=0)

    separator = max(_SEPARATORS, key=fit)
    if not fit(separator):
        raise InputError(f"{path}, line 1: {_NO_HEADER}")
    is_markdown = separator in (_NO_SEPARATOR, "|") and any(
        _header_score(above) and _MARKDOWN_RULE.fullmatch("|".join(line.cells))
        for above, line in pairwise(first_lines(separator))
    )
    lines = _markdown(path, text) if is_markdown else _split(path, text, separator, strict=True)
    if (rows := _below_header(_limited(path, lines), delimited=True)) is None:
        raise InputError(f"{path}, line 1: {_NO_HEADER}")
    return rows


def _markdown(path: Path, text: str) -> Iterator[_Line]:
    """Quotation marks are plain text here, and so is the prose around the table."""
    for number, match in enumerate(_TEXT_LINE.finditer(text), 1):
        line = match[0].strip()
        if "|" in line and not _MARKDOWN_RULE.fullmatch(line):
            cells = _MARKDOWN_BAR.split(line.removeprefix("|"))
            if not cells[-1]:
                cells.pop()
            yield _Line(f"{path}, line {number}", [c.replace("\\|", "|").strip() for c in cells])


def _split(path: Path, text: str, separator: str, *, strict: bool) -> Iterator[_Line]:
    reader = csv.reader(
        (line[0] for line in _TEXT_LINE.finditer(text)),
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
    )
    number = 1
    try:
        for cells in reader:
            if not all(map(_is_blank, cells)):
                yield _Line(f"{path}, line {number}", cells)
            number = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{path}, line {number}: a quotation mark is not closed at the end of its cell: "
            'put the whole cell in quotes, and write "" for each one inside it'
        ) from None


def _workbook_rows(path: Path, data: bytes) -> list[Row]:
    sheets = {
        name: _below_header(lines, delimited=False) for name, lines in _sheets(path, data).items()
    }
    found = {name: rows for name, rows in sheets.items() if rows}
    if len(found) > 1:
        names = " and ".join(map(repr, found))
        raise InputError(f"{path}: the sheets {names} each hold tasks: hide or delete all but one")
    if all(rows is None for rows in sheets.values()):
        raise InputError(f"{path}, row 1: {_NO_HEADER}")
    return next(iter(found.values()), [])


def _sheets(path: Path, data: bytes) -> dict[str, list[_Line]]:
    import openpyxl

    sheets = {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        _check_size(path, unpacked)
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
                    sheets[sheet.title] = _limited(place, _sheet_lines(place, sheet))
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError, OSError) as error:
        raise InputError(f"{path} is not a readable .xlsx workbook ({error})") from None
    return sheets


def _sheet_lines(place: str, sheet: Any) -> Iterator[_Line]:
    count = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        count += len(cells) + 1  # Gaps are filled in, so a small file can hold billions.
        _check_values(place, count, "cells, with the empty ones")
        values = [_shown(cell) for cell in cells]
        if not all(map(_is_blank, values)):
            yield _Line(f"{place}, row {number}", values)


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


def _parquet_rows(path: Path, data: bytes) -> list[Row]:
    import pyarrow as pa  # type: ignore[import-untyped]
    import pyarrow.parquet as pq  # type: ignore[import-untyped]

    try:
        records = list(_records(path, pq.ParquetFile(pa.BufferReader(data))))
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = one_line(str(error))
        raise InputError(f"{path} is not a readable Parquet file ({cause})") from None
    return [
        Row(f"{path}, row {number}", list(record.items()))
        for number, record in enumerate(records, 1)
    ]


def _records(path: Path, file: Any) -> Iterator[dict[str, Any]]:
    """Only the columns that a task uses are unpacked: others may hold whole articles."""
    names = [name for name in file.schema_arrow.names if field_of(name)]
    if "question" not in map(field_of, names):
        raise InputError(f"{path}: {_NO_HEADER}")
    _check_rows(path, file.metadata.num_rows)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    chunks = [
        chunk
        for group in groups
        for chunk in map(group.column, range(group.num_columns))
        if chunk.path_in_schema in names or chunk.path_in_schema.partition(".")[0] in names
    ]
    _check_values(path, sum(chunk.num_values for chunk in chunks), "values")
    sizes = [chunk.total_uncompressed_size for chunk in chunks]
    _check_size(path, sum(sizes))
    # A repeated value is stored once, so a single row may be as large as its column.
    at_once = min(_MOST_ROWS_AT_ONCE, 4 * MAX_BYTES // max([1, *sizes]))
    unpacked = 0
    for batch in file.iter_batches(at_once, columns=names, use_threads=False):
        plain = batch.cast(_without_categories(batch.schema))
        unpacked += plain.nbytes
        _check_size(path, unpacked)
        yield from plain.to_pylist()


def _without_categories(schema: Any) -> Any:
    """Each row of a categorical column becomes a text of its own, and counts as one."""
    import pyarrow as pa

    return pa.schema(
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in schema
    )


def _is_blank(cell: Any) -> bool:
    return cell is None or not str(cell).strip()


def _header_score(line: _Line) -> int:
    fields = set(map(field_of, line.cells[:_NAMED_WITHIN])) - {None}
    return len(fields) if "question" in fields else 0


def _below_header(lines: list[_Line], *, delimited: bool) -> list[Row] | None:
    """The header is the early line that names the most fields: a title may name one too."""
    header = max(lines[:_HEADER_WITHIN], key=_header_score, default=None)
    if header is None or not _header_score(header):
        return None
    names = ["" if _is_blank(cell) else str(cell).strip() for cell in header.cells]
    _check_values(f"the table below {header.place}", len(names) * len(lines), "cells")
    rows = []
    for place, cells in lines[lines.index(header) + 1 :]:
        if delimited and not all(map(_is_blank, cells[len(names) :])):
            raise InputError(
                f"{place}: {len(cells)} cells under a header of {len(names)}: "
                "put quotes around a cell that holds the separator, or in Markdown write \\|"
            )
        if cells != header.cells:
            rows.append(Row(place, list(zip_longest(names, cells[: len(names)]))))
    return rows


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds more than {MAX_MEGABYTES} MB: split it")


def _check_values(place: object, count: int, things: str) -> None:
    _check_count(place, count, MAX_VALUES, things)


def _check_rows(place: object, count: int) -> None:
    _check_count(place, count, MAX_ROWS, "rows")


def _limited(place: object, rows: Iterator[Item]) -> list[Item]:
    kept = list(islice(rows, MAX_ROWS + 1))
    _check_rows(place, len(kept))
    return kept


def _check_count(place: object, count: int, most: int, things: str) -> None:
    if count > most:
        raise InputError(f"{place} holds more than {most:,} {things}: split it")
