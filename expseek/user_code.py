"""Loads the tools, metric or agent that a user names, and tells when their code has changed."""

import hashlib
import importlib
import inspect
import linecache
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from functools import partial, reduce
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from expseek.errors import InputError

_WRAPPED = ("func", "coroutine", "__wrapped__", "__func__")
_PLAIN = (str, int, float, Path)
_INSTALLED = (
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parent) + os.sep,
)

_files: dict[tuple[Path, bytes], ModuleType] = {}


class Loaded(NamedTuple):
    value: Any
    stamp: str
    """Differs once the code has been edited."""


def load(given: object, option: str) -> Loaded:
    """`given` is FILE.py:NAME, package.module:NAME or the thing itself."""
    if not isinstance(given, str):
        return Loaded(given, stamp(given))
    place, _, name = given.rpartition(":")
    if not place or not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"{option}: expected FILE.py:NAME or package.module:NAME, not {given!r}")
    module = _module(place, option)
    try:
        value = reduce(getattr, name.split("."), module)
    except AttributeError:
        raise InputError(f"{option}: {place} defines no {name!r}") from None
    if value is None:
        raise InputError(f"{option}: {name!r} in {place} is None")
    return Loaded(value, stamp([name, module, value]))


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _module(place: str, option: str) -> ModuleType:
    path = Path(place).expanduser()
    if place.endswith(".py") and not path.is_file():
        raise InputError(f"{option}: there is no file {place}")
    try:
        with redirect_stdout(sys.stderr):
            if place.endswith(".py"):
                return _from_file(path.resolve())
            _make_importable(Path.cwd())
            return importlib.import_module(place)
    except (Exception, SystemExit) as error:
        raise InputError(f"{option}: cannot load {place}: {described(error)}") from error


def _from_file(path: Path) -> ModuleType:
    """Run once for each version, and from its source, as bytecode can miss a quick edit."""
    source = path.read_bytes()
    if (path, source) not in _files:
        name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}".replace(".", "_")
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        _make_importable(path.parent)
        exec(compile(source, path, "exec"), vars(module))
        _files[path, source] = module
    return _files[path, source]


def _make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def stamp(value: object) -> str:
    digest = hashlib.sha256()
    for part in _parts(value, {}):
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()


def _parts(value: Any, seen: dict[int, object]) -> Iterator[bytes]:
    """The source behind a value, the code that was loaded from it, and the plain values it uses."""
    if isinstance(value, _PLAIN):
        yield ascii(value).encode()
    elif value is not None and id(value) not in seen:
        seen[id(value)] = value
        if isinstance(value, ModuleType):
            yield _source(getattr(value, "__file__", None) or "")
        elif isinstance(value, FunctionType):
            yield _source(value.__code__.co_filename)
        elif isinstance(value, CodeType):
            yield value.co_code
        for each in _within(value):
            yield from _parts(each, seen)


def _within(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, ModuleType):
        return _neighbours(vars(value))
    if isinstance(value, CodeType):
        return [*value.co_names, *value.co_consts]
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.items()]
    wrapped = [getattr(value, name, None) for name in _WRAPPED]
    if isinstance(value, FunctionType):
        is_installed = _is_installed(value.__code__.co_filename)
        return [value.__code__, *wrapped, *([] if is_installed else _used_by(value))]
    kind = value if isinstance(value, type) else type(value)
    methods = filter(inspect.isfunction, vars(kind).values())
    return [*wrapped, *methods, getattr(value, "name", None), getattr(value, "description", None)]


def _used_by(function: FunctionType) -> list[Any]:
    """Not lists or dicts, which may be a log of its calls."""
    used = [*(function.__defaults__ or ()), *_neighbours(function.__globals__)]
    with suppress(ValueError):  # A variable of its closure has no value yet.
        found = inspect.getclosurevars(function)
        values = [*found.nonlocals.values(), *(v for _, v in sorted(found.globals.items()))]
        used += [each for each in values if isinstance(each, (*_PLAIN, FunctionType, partial))]
    return used


def _neighbours(names: dict[str, Any]) -> list[ModuleType]:
    """The modules that a file imports from its own folder or below."""
    if not names.get("__file__"):
        return []
    folder = Path(names["__file__"]).parent
    modules = (
        inspect.getmodule(each)
        for each in list(names.values())
        if isinstance(each, ModuleType | FunctionType | type)
    )
    return [
        module
        for module in modules
        if module and Path(file := getattr(module, "__file__", None) or "").is_relative_to(folder)
        if not _is_installed(file)
    ]


def _is_installed(file: str) -> bool:
    return file.startswith(_INSTALLED)


def _source(file: str) -> bytes:
    """A notebook's cell has no file, but its lines are kept."""
    try:
        return Path(file).read_bytes()
    except OSError:
        return "".join(linecache.getlines(file)).encode(errors="replace")
