"""The list of runs, one run, and two side by side."""

import base64
from collections import Counter
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from expseek.images import ImageStore
from expseek.viewer.catalog import Catalog
from expseek.viewer.filters import FILTERS, mentions, page_of
from expseek.viewer.rendering import render, render_run
from expseek.viewer.story import first_difference, story_of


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
