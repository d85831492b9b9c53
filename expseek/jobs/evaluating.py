"""`expseek eval`"""

import os
from collections.abc import Sequence
from pathlib import Path

from expseek.evaluation import arms as comparing
from expseek.evaluation.groups import check_columns
from expseek.evaluation.own_agent import HostAgent
from expseek.evaluation.own_metric import Metric
from expseek.evaluation.own_parts import own_parts
from expseek.evaluation.rollouts import Bench
from expseek.evaluation.tasks import TaskSource, read_tasks
from expseek.jobs.arguments import check_counts
from expseek.jobs.reporter import Document, Reporter, as_json
from expseek.settings import Settings
from expseek.toolbox import Tools


def evaluate(
    tasks: TaskSource,
    *,
    tools: Tools | str | None = None,
    agent: HostAgent | str | None = None,
    metric: Metric | str | None = None,
    settings: Settings | None = None,
    arms: str | Sequence[str] = "none,full",
    by: str | Sequence[str] = (),
    rollouts: int = 1,
    limit: int | None = None,
    fresh: bool = False,
    csv: str | os.PathLike[str] | None = None,
    progress: bool = True,
    reporter: Reporter | None = None,
) -> Document:
    """Compares variants of the agent on a task file or a list of dicts.

    The arguments are the options of `expseek eval`, and the result is what `--json` prints.
    """
    check_counts(rollouts, limit)
    reporter = reporter or Reporter()
    chosen = read_tasks(tasks, has_metric=metric is not None)[:limit]
    names = (arms if isinstance(arms, str) else ",".join(arms)).lower().replace(",", " ").split()
    columns = [by] if isinstance(by, str) else by
    check_columns(chosen, columns)
    if csv:
        source = Path(tasks).expanduser() if isinstance(tasks, str | os.PathLike) else None
        comparing.check_destination(Path(csv), source)
    with reporter.working(is_shown=progress) as working:
        own = own_parts(tools, agent, metric, chosen[0].question)
        bench = Bench(own.settings(settings), working, fresh=fresh, own=own)
        folder = comparing.new_folder(bench)
        runners = comparing.arm_runners(bench, names)
        outcomes = comparing.compare(bench, runners, chosen, rollouts, folder)
    report = {
        "arms": comparing.arm_figures(outcomes, columns),
        "usage": working.meter.paid,
        "traces": str(folder),
        **bench.finish(),
    }
    comparing.save_report(report, folder)
    reporter.evaluated(report, working.cost())
    if csv:
        comparing.write_runs(outcomes, Path(csv))
    comparing.check_scored(outcomes)
    return as_json(report)
