"""Finds and reads saved runs: our traces, or rollouts in the ExpSeek authors' format."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from expseek.errors import InputError
from expseek.knowledge.records import digest
from expseek.models.entropy import FULL_VOCABULARY, signals
from expseek.protocol.parser import parse_step
from expseek.records import (
    Guidance,
    Passage,
    StopReason,
    blank_run,
    latest_answer,
    new_step,
    total_usage,
)
from expseek.traces import FORMAT, Grade, Trace, TracedStep, read_trace
from expseek.traces.format import without_tokens

_FIRST_BYTES = 1_000_000

_VERDICTS = {"correct": True, "incorrect": False}
_STOP_REASONS: dict[str, StopReason] = {
    "answer": "answer",
    "exceed available llm calls": "max_steps",
}
_RESPONSE = re.compile(r"<tool_response>(.*)</tool_response>", re.S)
_SOURCE = re.compile(
    r"^(?:\d+\. \[.*\]\((?P<hit>http\S+)\)"
    r"|The useful information in (?P<page>\S+) for user goal.*)$",
    re.M,
)
_BETWEEN_RESULTS = "\n======="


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
                    rollout = _Rollout.model_validate_json(line)
                except ValidationError as error:
                    first = error.errors()[0]
                    cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
                    raise InputError(f"{path}, line {number}: not a rollout ({cause})") from None
                yield _to_trace(rollout, model)


class _Lenient(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Token(_Lenient):
    token_text: str
    token_entropy: Annotated[float, Field(allow_inf_nan=False)]


class _Message(_Lenient):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    token_entropy: list[_Token] | None = None
    guide_content: str | None = None


class _Rollout(_Lenient):
    question: str
    answer: str | list[str] = []
    rollout_id: str = ""
    messages: list[_Message]
    termination: str = ""
    elapsed_time: float = 0
    eval_result: str | None = None


def _to_trace(rollout: _Rollout, model: str) -> Trace:
    messages = rollout.messages
    steps: list[TracedStep] = []
    for message, following in zip(messages, [*messages[1:], None], strict=False):
        if message.role == "assistant":
            heard = following if following and following.role != "assistant" else None
            steps.append(_step(len(steps), message, heard))
    texts = [message.content for message in messages]
    identity = digest(rollout.question, rollout.rollout_id, rollout.elapsed_time, texts)
    return Trace(
        run_id=f"recorded-{identity}",
        run=blank_run(rollout.question, model=model),
        steps=steps,
        usage=total_usage(),
        stop_reason=_STOP_REASONS.get(rollout.termination),
        answer=latest_answer(list(steps)) or "",
        grade=_grade(rollout),
    )


def _grade(rollout: _Rollout) -> Grade:
    correct = _VERDICTS.get((rollout.eval_result or "").strip(" .\n").lower())
    gold = [rollout.answer] if isinstance(rollout.answer, str) else rollout.answer
    return Grade(
        correct=correct,
        by="unscored" if correct is None else "recorded",
        gold=[answer for answer in gold if answer.strip()],
        reason=f"recorded as {rollout.eval_result}" if rollout.eval_result else "no recorded grade",
    )


def _step(index: int, said: _Message, heard: _Message | None) -> TracedStep:
    parsed = parse_step(said.content)
    tokens = [token.token_text for token in said.token_entropy or []]
    entropies = [token.token_entropy for token in said.token_entropy or []]
    measured = signals(tokens, entropies)
    step = new_step(
        index,
        text=said.content,
        thought=parsed.thought,
        tool_calls=parsed.calls,
        answer=parsed.answer,
        entropy=measured.get("mean"),
        signals=measured,
        top_logprobs=FULL_VOCABULARY,
    )
    if heard and heard.guide_content:
        step["guidance"] = Guidance(text=heard.guide_content, topics=[], lessons=[])
    if heard and parsed.answer is None:
        if response := _RESPONSE.search(heard.content):
            step["observation"] = observation = response[1].strip()
            step["status"] = "ok" if observation else "empty"
            step["passages"] = _passages(
                observation, parsed.calls[0]["name"] if parsed.calls else ""
            )
        else:
            step["observation"] = heard.content.removesuffix("/no_think").strip()
            step["status"] = "unreadable" if parsed.problem else "error"
    return {**step, "tokens": tokens, "token_entropies": entropies or None}


def _passages(observation: str, tool: str) -> list[Passage]:
    """One for each search hit or visited page; else the whole result, under the tool's name."""
    heads = list(_SOURCE.finditer(observation))
    if not heads:
        return [Passage(source=tool, text=observation)] if observation else []
    ends = [head.start() for head in heads[1:]] + [len(observation)]
    return [
        Passage(source=head["hit"] or head["page"], text=text)
        for head, end in zip(heads, ends, strict=True)
        if (text := observation[head.end() : end].partition(_BETWEEN_RESULTS)[0].strip())
    ]
