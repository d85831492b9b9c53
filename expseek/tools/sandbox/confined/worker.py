"""Confines itself, then answers each line of JSON on standard input with one on standard output."""

import ast
import json
import linecache
import os
import sys
import traceback
from contextlib import suppress
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from types import ModuleType
from typing import Any

from .restrictions import confine

_OWN_FRAMES = 3


def serve(parent: int, memory_bytes: int, file_bytes: int) -> None:
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    confine(parent, memory_bytes, file_bytes)
    for library in ("numpy", "PIL", "matplotlib"):
        if not find_spec(library):
            raise ModuleNotFoundError(f"{library} is not in a site-packages folder")
    print("{}", file=replies, flush=True)
    sys.modules["__main__"] = main = ModuleType("__main__")
    for number, line in enumerate(requests, 1):
        reply = _answer(vars(main), f"<call {number}>", **json.loads(line))
        print(json.dumps(reply), file=replies, flush=True)


def _answer(
    variables: dict[str, Any], cell: str, code: str, files: list[str], most_images: int, limit: int
) -> dict[str, str | int]:
    from PIL import Image

    from . import display

    display.begin(most_images)
    for name, helper in (("display", display.display), ("exit", sys.exit), ("quit", sys.exit)):
        variables.setdefault(name, helper)
    texts, omitted = {}, 0
    try:
        for path in map(Path, files):
            variables[path.stem] = Image.open(BytesIO(path.read_bytes()))
        value = _execute(code, cell, variables)
        if value is not None and not display.show(value):
            text = repr(value)
            omitted = max(len(text) - limit, 0)
            texts["value"] = text[: limit // 2] + text[limit // 2 + omitted :]
        display.show_open_figures()
    except BaseException as error:  # noqa: BLE001 (the code may raise anything)
        texts["error"] = _describe(error, limit)
        display.drop_open_figures()
    with suppress(OSError, ValueError, AttributeError):
        sys.stdout.flush()
    reply = {key: text.encode(errors="replace").decode() for key, text in texts.items()}
    return {**reply, "omitted": omitted}


def _execute(code: str, cell: str, variables: dict[str, Any]) -> object:
    """Returns the value of the last statement, if that is an expression."""
    linecache.cache[cell] = (len(code), None, code.splitlines(keepends=True), cell)
    module = ast.parse(code, cell)
    last = module.body[-1] if module.body else None
    if isinstance(last, ast.Expr):
        module.body.pop()
    try:
        exec(compile(module, cell, "exec"), variables)
        if isinstance(last, ast.Expr):
            return eval(compile(ast.Expression(last.value), cell, "eval"), variables)
    except SystemExit as ending:
        if ending.code:
            raise
    return None


def _describe(error: BaseException, limit: int) -> str:
    """The last lines of the model's own code that led to the error, then the error."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename.startswith("<call ")][-_OWN_FRAMES:]
    cause = "".join(traceback.format_exception_only(error))[: limit // 2]
    lines = "".join(f"  line {frame.lineno}: {frame.line}\n" for frame in own)
    return f"Traceback:\n{lines[: limit // 4].rstrip()}\n{cause}" if own else cause
