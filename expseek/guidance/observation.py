"""Reads the results of a step's tool calls as its observation."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from langchain_core.messages import ToolMessage

from expseek.guidance.provenance import with_provenance
from expseek.messages import has_report
from expseek.records import Passage, Run, Step, ToolStatus
from expseek.text import clip, storable
from expseek.tools.passages import best_passages

_BEST_FIRST: tuple[ToolStatus, ...] = ("ok", "outage", "error", "empty")
_NOTHING = ("", "null", "None", "[]", "{}")


class _Result(NamedTuple):
    text: str
    status: ToolStatus
    passages: Sequence[Passage] = ()
    images: Sequence[str] = ()


def observed(
    step: Step, messages: Sequence[ToolMessage], run: Run, earlier: Sequence[Step], limit: int
) -> Step:
    """A copy of the step with these results, each cut to the `limit` most useful characters."""
    results = [_result(message, run["question"], limit) for message in messages]
    passages = [
        with_provenance(passage, step, run, earlier) if passage["source"] == tool.name else passage
        for tool, result in zip(messages, results, strict=True)
        for passage in result.passages
    ]
    statuses = [result.status for result in results]
    return {
        **step,
        "observation": "\n\n".join(result.text for result in results),
        "status": min(statuses, key=_BEST_FIRST.index, default="empty"),
        "outage": "outage" in statuses,
        "passages": passages,
        "images": [image for result in results for image in result.images],
    }


def _text_of(message: ToolMessage) -> str:
    """Records that happen to have a "type" are data too. Only encoded media are left out."""
    blocks = [message.content] if isinstance(message.content, str) else message.content
    lines = []
    for block in blocks:
        if isinstance(block, str) or block.get("type") == "text":
            lines.append(block if isinstance(block, str) else block.get("text", ""))
        elif not block.keys() & {"base64", "image_url", "source_type"}:
            lines.append(json.dumps(block, ensure_ascii=False, default=str))
    return storable("\n".join(lines)).strip()


def _result(message: ToolMessage, goal: str, limit: int) -> _Result:
    """Our tools report their status and passages; a caller's are read from their output."""
    text = _text_of(message)
    if has_report(message):
        return _Result(text, **message.artifact)
    if message.status == "error":
        return _Result(clip(text, limit), "error")
    if text in _NOTHING:
        return _Result("The tool returned nothing.", "empty")
    parts = [text] if len(text) <= limit else best_passages(text, goal, limit) or [text[:limit]]
    passages = [Passage(source=message.name or "tool", text=part) for part in parts]
    return _Result("\n…\n".join(parts), "ok", passages)
