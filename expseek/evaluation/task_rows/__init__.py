"""Reads a JSON, delimited, Excel or Parquet file as rows of named values."""

import re
from pathlib import Path

from expseek.errors import InputError
from expseek.evaluation.task_rows.delimited import delimited_rows
from expseek.evaluation.task_rows.limits import MAX_BYTES, check_size, check_values, limited
from expseek.evaluation.task_rows.objects import json_rows
from expseek.evaluation.task_rows.parquet import parquet_rows
from expseek.evaluation.task_rows.table import Row
from expseek.evaluation.task_rows.workbook import workbook_rows

__all__ = ["Row", "read_rows"]

_FENCE = re.compile(r"\A```\w*$|^```\s*\Z", re.M)


def read_rows(path: Path) -> list[Row]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    check_size(path, len(data))
    if data.startswith(b"PK\x03\x04"):
        return workbook_rows(path, data)
    if data.startswith(b"PAR1"):
        return parquet_rows(path, data)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: not UTF-8 text: save the file as UTF-8 or as .xlsx"
        ) from None
    check_values(path, sum(map(data.count, b",;|\t[{\r\n")), "cells, values and lines")
    text = _FENCE.sub("", re.sub(r"\r+\n?", "\n", text))
    suffix = path.suffix.lower()
    if "json" in suffix or (
        suffix not in (".csv", ".tsv") and text.lstrip().startswith(("{", "["))
    ):
        return limited(path, json_rows(path, text))
    return delimited_rows(path, text) if text.strip() else []
