"""Finds and reads saved runs: our traces, or rollouts in the ExpSeek authors' format."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pydantic import ValidationError

from expseek.errors import InputError
from expseek.evaluation.recorded_runs import Rollout, to_trace
from expseek.traces import FORMAT, Trace, read_trace
from expseek.traces.format import without_tokens

_FIRST_BYTES = 1_000_000


def read_runs(paths: Iterable[Path | str], model: str, *, tokens: bool = True) -> list[Trace]:
    """Each run once, in the order given. The authors' files name no model, so theirs is `model`.

    Folders are searched at every depth, and their files that hold no runs are passed over.
    """
    runs: dict[str, Trace] = {}
    for path in map(Path, paths):
        try:
            for run in _runs_under(path, model):
                if run["run_id"] not in runs or "grade" not in runs[run["run_id"]]:
                    runs[run["run_id"]] = run if tokens else without_tokens(run)
        except OSError as error:
            raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None
    return list(runs.values())


def _runs_under(path: Path, model: str) -> Iterator[Trace]:
    if path.is_dir():
        for file in sorted(path.rglob("*.jsonl")):
            if file.is_file() and (read := _reader(file)):
                yield from read(file, model)
    elif read := _reader(path):
        yield from read(path, model)
    else:
        raise InputError(
            f"{path}, line 1: neither an expseek trace nor a rollout in the ExpSeek authors' "
            "format, which has 'question' and 'messages'"
        )


def _reader(path: Path) -> Callable[[Path, str], Iterator[Trace]] | None:
    """Goes by the keys alone, so that a damaged file of runs is reported and not passed over."""
    with path.open("rb") as file:
        start = file.read(_FIRST_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
    first_line, line_end, _ = start.partition(b"\n")
    if f'"{FORMAT}"'.encode() in first_line:
        return _ours if line_end else None  # Without its first line, the run is only starting.
    return _recorded if b'"question"' in first_line and b'"messages"' in first_line else None


def _ours(path: Path, _model: str) -> Iterator[Trace]:
    trace = read_trace(path)
    if not isinstance(trace.get("run"), dict) or "run_id" not in trace:
        raise InputError(f"{path}, line 1: the trace does not describe its run")
    yield trace


def _recorded(path: Path, model: str) -> Iterator[Trace]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line := line.removeprefix(codecs.BOM_UTF8).strip():
                try:
                    rollout = Rollout.model_validate_json(line)
                except ValidationError as error:
                    first = error.errors()[0]
                    cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
                    raise InputError(f"{path}, line {number}: not a rollout ({cause})") from None
                yield to_trace(rollout, model)
