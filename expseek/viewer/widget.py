"""One run in a notebook's output."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from expseek.errors import InputError
from expseek.settings import Settings
from expseek.viewer.catalog import Catalog, locate
from expseek.viewer.rendering import render_run


@dataclass(frozen=True, repr=False)
class RunWidget:
    """Where a notebook runs no scripts, it shows all steps, one below the other."""

    html: str
    text: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return self.text


def show(run: Mapping[str, Any] | str | Path, settings: Settings | None = None) -> RunWidget:
    """`run` is the graph's result, a run's id or the start of one, or a trace file.

    Give the graph's `settings` if its home is not the default one.
    """
    target = run.get("run_id") if isinstance(run, Mapping) else run
    if not isinstance(target, str | Path):
        raise InputError("show takes a result that has a run_id, a run's id or a trace file")
    catalog, run_id = locate(target, settings or Settings())
    trace = catalog.trace(only_run(catalog, run_id))
    lines = [trace["run"]["question"]]
    for number, step in enumerate(trace["steps"], 1):
        entropy = "unknown" if step["entropy"] is None else f"{step['entropy']:.3f}"
        guided = ", guided" if step["guidance"] else ""
        lines.append(f"  Step {number} ({step['kind']}), entropy {entropy}{guided}")
    lines.append(f"Answer: {trace.get('answer') or '(none)'}")
    return RunWidget(render_run("widget", trace, catalog.settings), "\n".join(lines))


def only_run(catalog: Catalog, run_id: str | None) -> str:
    if run_id is None:
        raise InputError(
            f"{catalog.path or catalog.root} holds {len(catalog.runs())} runs: name one, "
            "or open them with expseek view and choose Save on a run's page"
        )
    return run_id
