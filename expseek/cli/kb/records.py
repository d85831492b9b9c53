"""Finds the records that a kb command names, and describes them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from expseek.cli.options import with_settings
from expseek.settings import Settings

if TYPE_CHECKING:
    from expseek.knowledge import KnowledgeBase, Record

KINDS = click.Choice(["process", "answer", "experience", "skill"], case_sensitive=False)
store_settings = with_settings("home", "embedding_model", "embedding_base_url", "chroma_url")


def open_knowledge(settings: Settings) -> "KnowledgeBase":
    from expseek.knowledge import KnowledgeBase

    return KnowledgeBase(settings)


def stored_records(knowledge: "KnowledgeBase", prefixes: Sequence[str]) -> list["Record"]:
    """The records in force that these ids stand for."""
    from expseek.traces.store import complete

    snapshot = knowledge.snapshot()
    known = {r.id: r for r in (*snapshot.entries(), *snapshot.calibrations())}
    ids = dict.fromkeys(complete(prefix, known, "entry", "kb list") for prefix in prefixes)
    return [known[id] for id in ids]


def row(record: "Record") -> dict[str, Any]:
    return {"id": record.id, **record.model_dump(mode="json"), "text": record.text}
