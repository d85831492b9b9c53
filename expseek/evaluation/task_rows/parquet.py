"""Rows from a Parquet file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from expseek.errors import InputError
from expseek.evaluation.task_columns import field_of
from expseek.evaluation.task_rows.limits import MAX_BYTES, check_rows, check_size, check_values
from expseek.evaluation.task_rows.table import NO_HEADER, Row
from expseek.text import one_line

_MOST_ROWS_AT_ONCE = 1024


def parquet_rows(path: Path, data: bytes) -> list[Row]:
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
        raise InputError(f"{path}: {NO_HEADER}")
    check_rows(path, file.metadata.num_rows)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    chunks = [
        chunk
        for group in groups
        for chunk in map(group.column, range(group.num_columns))
        if chunk.path_in_schema in names or chunk.path_in_schema.partition(".")[0] in names
    ]
    check_values(path, sum(chunk.num_values for chunk in chunks), "values")
    sizes = [chunk.total_uncompressed_size for chunk in chunks]
    check_size(path, sum(sizes))
    # A repeated value is stored once, so a single row may be as large as its column.
    at_once = min(_MOST_ROWS_AT_ONCE, 4 * MAX_BYTES // max([1, *sizes]))
    unpacked = 0
    for batch in file.iter_batches(at_once, columns=names, use_threads=False):
        plain = batch.cast(_without_categories(batch.schema))
        unpacked += plain.nbytes
        check_size(path, unpacked)
        yield from plain.to_pylist()


def _without_categories(schema: Any) -> Any:
    """Each row of a categorical column becomes a text of its own, and counts as one."""
    import pyarrow as pa

    return pa.schema(
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in schema
    )
