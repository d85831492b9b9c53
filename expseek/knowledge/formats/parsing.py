"""Parses the user's JSON and YAML within limits, with errors that say where the fault is."""

import json
import re
from collections.abc import Container, Iterator, Sized
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from expseek.errors import InputError
from expseek.text import clip

MOST_MEGABYTES = 50
MOST_ENTRIES = 100_000
MOST_CONTAINERS = 2_000_000
MOST_YAML_CHARS = 500_000
_COMMENT = re.compile(r"[ \t]*\n?[ \t]+#")


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Turns a fault in what the block reads into one line that starts with its place."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except OSError as error:
        raise InputError(f"{place}: cannot be read ({error.strerror})") from None
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        if first["type"] in ("missing", "string_too_short", "string_type"):
            raise InputError(f"{place}: {field!r} must be there, and hold text") from None
        if first["type"] == "extra_forbidden":
            raise InputError(f"{place}: there is no field {field!r}: take it out") from None
        raise InputError(": ".join(filter(None, (str(place), field, first["msg"])))) from None


def read_text(file: Path) -> str:
    limit = MOST_MEGABYTES * 1_000_000
    with file.open("rb") as stream:
        data = stream.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"over the limit of {MOST_MEGABYTES} MB: split it into several files")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text: save it as UTF-8") from None
    if not text.strip():
        raise InputError("the file is empty")
    return text


def read_json(file: Path) -> Any:
    text = read_text(file)
    if text.count("[") + text.count("{") > MOST_CONTAINERS:
        raise InputError(f"over the limit of {MOST_CONTAINERS:,} lists and objects: split it")
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        found = clip(text[error.pos :].partition("\n")[0].strip(), 30)
        raise InputError(
            f"not valid JSON at line {error.lineno}, column {error.colno} ({error.msg}, found "
            f"{found!r}): expected one whole value, with no code fence, comment or comma before "
            "a closing bracket"
        ) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON ({error})") from None
    if isinstance(document, list):
        check_entry_count(document)
    return document


def check_entry_count(entries: Sized) -> None:
    if len(entries) > MOST_ENTRIES:
        raise InputError(f"over the limit of {MOST_ENTRIES:,} entries: import it in parts")


def parse_fields(text: str, prose: Container[str], first_line: int = 1) -> dict[str, Any]:
    """A YAML mapping whose values stay text, so that version 1.10 does not become 1.1.

    A comment after one of the `prose` fields is refused: it was likely meant as text.
    """
    if len(text) > MOST_YAML_CHARS:
        raise InputError(f"its fields are over the limit of {MOST_YAML_CHARS:,} characters")
    try:
        fields = yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = first_line + (error.problem_mark.line if error.problem_mark else 0)
        raise InputError(
            f"line {line}: not valid YAML ({error.problem}): indent with spaces, and put a value "
            "in quotes if it holds ': '"
        ) from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"not valid YAML ({error})") from None
    if not isinstance(fields, dict):
        raise InputError(f"line {first_line}: expected lines of the form 'field: value'")
    root = yaml.compose(text, _TextLoader)
    assert root
    for key, value in root.value:
        is_plain = isinstance(value, yaml.ScalarNode) and not value.style
        if key.value in prose and is_plain and _COMMENT.match(text, value.end_mark.index):
            raise InputError(
                f"line {first_line + value.end_mark.line}: YAML would cut {key.value!r} at ' #': "
                "put the value in quotes"
            )
    return fields


class _TextLoader(yaml.BaseLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        """An alias of a list or a mapping can make a few lines stand for billions."""
        is_alias = self.check_event(yaml.AliasEvent)
        node = super().compose_node(parent, index)
        if is_alias and not isinstance(node, yaml.ScalarNode):
            raise InputError("a YAML alias may stand only for text: write the value out")
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        _without_repeats([(str(key.value), None) for key, _ in node.value])
        return super().construct_mapping(node, deep)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A parser would keep only the last of two values that have the same name."""
    check_entry_count(pairs)
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise InputError(f"{clip(key, 60)!r} appears twice in one object: join or rename them")
        found[key] = value
    return found
