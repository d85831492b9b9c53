"""Evaluations, and the calibration picture of any graded runs."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
from starlette.requests import Request

from expseek.errors import InputError
from expseek.traces import RunSummary, Trace
from expseek.traces.home import REPORT
from expseek.viewer.catalog import MALFORMED, Catalog, Listed
from expseek.viewer.filters import page_of
from expseek.viewer.rendering import render
from expseek.viewer.separation import Separation, separations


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
