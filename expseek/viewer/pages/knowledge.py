"""The knowledge base, and one entry of it."""

from starlette.requests import Request

from expseek.errors import InputError
from expseek.knowledge import ENTRY_KINDS, Calibration, KnowledgeBase
from expseek.knowledge.diff import attachment_lines
from expseek.knowledge.history import edits
from expseek.knowledge.starters import starter_triplets
from expseek.traces import TraceStore
from expseek.viewer.catalog import Catalog
from expseek.viewer.filters import mentions, page_of
from expseek.viewer.rendering import render


def entry_list(catalog: Catalog, request: Request) -> str:
    query, snapshot = request.query_params, KnowledgeBase(catalog.settings).snapshot()
    kind = next((each for each in ENTRY_KINDS if each == query.get("kind")), None)
    entries = [e for e in snapshot.entries(kind) if mentions(query.get("q", ""), e.text, e.id)]
    page = page_of(entries, query.get("page", ""))
    return render(
        "knowledge",
        served=request,
        revision=snapshot.revision,
        counts={each: snapshot.count(each) for each in ENTRY_KINDS},
        kind=kind,
        page=page,
        outcomes=_traces(catalog).outcomes([entry.id for entry in page.rows]),
        calibrations=snapshot.calibrations(),
    )


def entry_page(catalog: Catalog, request: Request) -> str:
    id = request.path_params["id"]
    history = edits(KnowledgeBase(catalog.settings).journal, id)
    entry = history[-1].difference.record if history else starter_triplets().get(id)
    if entry is None or isinstance(entry, Calibration):
        raise InputError(f"there is no entry {id!r} in {catalog.settings.home}")
    return render(
        "entry",
        served=request,
        known=catalog.runs(),
        entry=entry,
        attachments=attachment_lines(entry),
        history=history,
        outcome=_traces(catalog).outcomes([id])[id],
    )


def _traces(catalog: Catalog) -> TraceStore:
    return TraceStore(catalog.settings.home / "traces")
