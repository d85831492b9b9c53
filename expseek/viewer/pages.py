"""The served pages. Each takes the catalog and a request, and returns HTML or a response."""

import base64
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import quote

import orjson
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from expseek.errors import InputError
from expseek.images import ImageStore
from expseek.knowledge import ENTRY_KINDS, Calibration, KnowledgeBase
from expseek.knowledge.diff import attachment_lines, edits
from expseek.knowledge.records import starter_triplets
from expseek.traces import RunSummary, Trace, TraceStore
from expseek.traces.home import REPORT
from expseek.viewer.catalog import MALFORMED, Catalog, Listed
from expseek.viewer.charts import Separation, separations
from expseek.viewer.rendering import render, render_run
from expseek.viewer.story import first_difference, story_of

PAGE_SIZE = 50
LOW_CONFIDENCE = 0.5

FILTERS: dict[str, Callable[[RunSummary], bool]] = {
    "wrong": lambda run: run.correct is False,
    "right": lambda run: run.correct is True,
    "guided": lambda run: bool(run.guided),
    "low-confidence": lambda run: run.confidence is not None and run.confidence < LOW_CONFIDENCE,
    "unsupported": lambda run: run.supported is False,
    "unfinished": lambda run: run.status == "unfinished",
}

_Item = TypeVar("_Item")


def run_list(catalog: Catalog, request: Request) -> str:
    query = request.query_params
    runs = list(catalog.runs().values())
    groups = Counter(run.group for run in runs)
    if group := query.get("group"):
        runs = [run for run in runs if run.group == group]
    if task := query.get("task"):
        runs = [run for run in runs if run.summary.task == task]
    if words := query.get("q"):
        runs = [
            run
            for run in runs
            if mentions(words, run.summary.question, run.summary.answer, run.summary.run_id)
        ]
    chosen = [name for name in FILTERS if name in query.getlist("only")]
    for name in chosen:
        runs = [run for run in runs if FILTERS[name](run.summary)]
    return render(
        "runs",
        served=request,
        place=catalog.path or catalog.root,
        page=page_of(runs, query.get("page", "")),
        counts={name: sum(test(run.summary) for run in runs) for name, test in FILTERS.items()},
        chosen=chosen,
        groups=groups,
    )


def run_page(catalog: Catalog, request: Request) -> Response:
    """A page that follows its run asks again with the tag, and gets nothing until it changes."""
    run_id = request.path_params["run_id"]
    tag = f'"{catalog.stamp(run_id)}"'.replace(" ", "-")
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=304)
    trace, runs = catalog.trace(run_id), catalog.runs()
    task = catalog.find(run_id).summary.task
    others = [run for id, run in runs.items() if run.summary.task == task and id != run_id]
    page = render_run(
        "run", trace, catalog.settings, served=request, known=runs, others=others, tag=tag
    )
    return HTMLResponse(page)


def run_file(catalog: Catalog, request: Request) -> Response:
    run_id = request.path_params["run_id"]
    attachment = f"attachment; filename*=UTF-8''{quote(run_id, safe='')}.html"
    page = render_run("run", catalog.trace(run_id), catalog.settings)
    return HTMLResponse(page, headers={"Content-Disposition": attachment})


def comparison(catalog: Catalog, request: Request) -> str:
    runs, ids = catalog.runs(), [request.query_params.get(side, "") for side in "ab"]
    stories = [story_of(catalog.trace(run_id), catalog.settings) for run_id in ids]
    parting = first_difference(*stories)
    return render("compare", served=request, known=runs, stories=stories, parting=parting)


def image(catalog: Catalog, request: Request) -> Response:
    url = ImageStore(catalog.settings.home / "images").data_url(request.path_params["reference"])
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return Response(base64.b64decode(data), media_type=media_type)


def evaluation_list(catalog: Catalog, request: Request) -> str:
    page = page_of(list(catalog.evaluations().items()), request.query_params.get("page", ""))
    reports = {name: _arms(folder) for name, folder in page.rows}
    return render("evaluations", served=request, page=page, reports=reports)


def evaluation(catalog: Catalog, request: Request) -> str:
    name, query = request.path_params["name"], request.query_params
    if (folder := catalog.evaluations().get(name)) is None:
        raise InputError(f"there is no evaluation {name!r} in {catalog.root}")
    figures, everything = _arms(folder), catalog.runs().values()
    arms = [*figures] or sorted(arm.name for arm in folder.glob("*/"))
    groups = {arm: catalog.group_of(folder / Path(arm).name) for arm in arms}
    runs = {arm: [run for run in everything if run.group == groups[arm]] for arm in arms}
    drawn = query["arm"] if query.get("arm") in arms else next(iter(arms), "")
    return render(
        "evaluation",
        served=request,
        name=name,
        figures=figures,
        judge=_report(folder, "judge"),
        groups=groups,
        runs=runs,
        drawn=drawn,
        separations=_separations(catalog, runs.get(drawn, [])),
        page=page_of(_disagreements(runs), query.get("page", "")),
    )


def calibration(catalog: Catalog, request: Request) -> str:
    group = request.query_params.get("group")
    runs = [run for run in catalog.runs().values() if group in (None, "", run.group)]
    return render(
        "calibration",
        served=request,
        place=group or catalog.path or catalog.root,
        separations=_separations(catalog, runs),
    )


def _arms(folder: Path) -> dict[str, Any]:
    with suppress(*MALFORMED):
        return {arm: dict(figures) for arm, figures in _report(folder, "arms").items()}
    return {}


def _report(folder: Path, part: str) -> dict[str, Any]:
    """Empty until the report is there and whole."""
    with suppress(OSError, *MALFORMED):
        return dict(orjson.loads((folder / REPORT).read_bytes())[part])
    return {}


def _separations(catalog: Catalog, runs: list[Listed]) -> list[Separation]:
    graded = [run.summary.run_id for run in runs if run.summary.correct is not None]
    return separations([_without_text(catalog.trace(id)) for id in graded], catalog.settings)


def _without_text(trace: Trace) -> Trace:
    """Thousands of whole traces would take gigabytes."""
    blank: Any = {"observation": None, "passages": [], "tokens": [], "token_entropies": None}
    return {**trace, "steps": [step | blank for step in trace["steps"]]}


def _disagreements(runs: dict[str, list[Listed]]) -> list[dict[str, list[RunSummary]]]:
    """For each question that some runs got right and others did not, each arm's runs of it."""
    by_task: dict[str, dict[str, list[RunSummary]]] = defaultdict(lambda: defaultdict(list))
    for arm, listed in runs.items():
        for run in listed:
            by_task[run.summary.task][arm].append(run.summary)
    return [
        dict(arms)
        for arms in by_task.values()
        if {True, False} <= {run.correct for some in arms.values() for run in some}
    ]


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


class Page(NamedTuple, Generic[_Item]):
    rows: Sequence[_Item]
    number: int
    last: int
    total: int


def page_of(items: Sequence[_Item], wanted: str) -> Page[_Item]:
    last = max(1, -(-len(items) // PAGE_SIZE))
    number = min(max(int(wanted), 1), last) if wanted.isdecimal() and len(wanted) < 10 else 1
    return Page(items[(number - 1) * PAGE_SIZE : number * PAGE_SIZE], number, last, len(items))


def mentions(words: str, *texts: str) -> bool:
    whole = " ".join(texts).casefold()
    return all(word in whole for word in words.casefold().split())
