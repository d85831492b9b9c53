"""Runs the agent on tasks, with responses replayed from the cache, and grades the runs."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypeVar

from expseek.distributed.fleet import Fleet
from expseek.errors import ExpseekError, InputError, ServiceError
from expseek.evaluation.attempts import HostRuns, LocalRuns, RemoteRuns
from expseek.evaluation.cache import ResponseCache, fingerprint
from expseek.evaluation.conditions import reply_conditions
from expseek.evaluation.grading import Grader, with_grades
from expseek.evaluation.own_metric import grade_by_metric
from expseek.evaluation.own_parts import OwnParts
from expseek.evaluation.tasks import Task
from expseek.knowledge import Draft
from expseek.models.model import Model
from expseek.parallel import parallel_map
from expseek.private import make_folder
from expseek.records import blank_run, total_usage
from expseek.run import Agent, assemble
from expseek.settings import Settings
from expseek.tools import check_documents
from expseek.traces import Trace, TraceStore, new_run_id
from expseek.traces.home import SavedRuns

Item = TypeVar("Item")
Result = TypeVar("Result")

_TASKS_BEFORE_GIVING_UP = 3

logger = logging.getLogger(__name__)


class Progress(Protocol):
    def expect(self, stage: str, count: int) -> None: ...
    def advance(self, stage: str) -> None: ...


class Bench:
    """What learning and evaluation share: a replaying agent, its workers and their progress."""

    def __init__(
        self,
        settings: Settings,
        progress: Progress | None = None,
        *,
        fresh: bool = False,
        own: OwnParts | None = None,
    ) -> None:
        """If `fresh`, nothing from an earlier job is replayed."""
        if not settings.save_traces:
            raise InputError("learn and eval work from saved runs: give --save-traces")
        self.own = own or OwnParts()
        if settings.server and (self.own.agent or self.own.tools is not None):
            raise InputError("--server runs its own graph, so it takes no --tools and no --agent")
        make_folder(settings.home)
        SavedRuns(settings.home).trim(settings)
        if settings.docs:
            check_documents(settings)
        self.settings = settings
        self.cache = ResponseCache(settings.home, reply_conditions(settings), fresh=fresh)
        self.remember = partial(self.cache, kind=None)
        # The job needs its own runs, so the limits on traces wait for the next job or run.
        traces = TraceStore(settings.home / "traces")
        if host := self.own.agent:
            agent = host.as_agent(assemble(settings, tools=[]), self.cache)
        else:
            agent = assemble(settings, tools=self.own.tools, remember=self.cache)
        self.agent = replace(agent, traces=traces, hides_own_lessons=True)
        self.grader = Grader(self.agent.models.judge)
        self.fleet = Fleet(settings) if settings.server else None
        self._progress = progress
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._has_warned = False
        self._model_has_answered = False
        self._unanswered: dict[str, ServiceError] = {}

    def each(
        self, stage: str, work: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        def tracked(item: Item) -> Result:
            result = work(item)
            if self._progress:
                self._progress.advance(stage)
            return result

        items = list(items)
        if self._progress and items:
            self._progress.expect(stage, len(items))
        workers = self.workers_for(self.agent.models.agent, copies=len(self.settings.server) or 1)
        try:
            return parallel_map(tracked, items, workers)
        except BaseException:  # After Ctrl-C or an error, the runs in flight must spend no more.
            self._stopped.set()
            if self.fleet:
                self.fleet.stop()
            raise

    def workers_for(self, model: Model, copies: int = 1) -> int:
        """Each copy of an embedded model takes one item at a time, to keep its prompt cache."""
        return copies if model.is_embedded else self.settings.workers

    def runner(self, agent: Agent, **changes: Any) -> "Runner":
        """With these settings changed, and the knowledge as it is now, or at its `revision`."""
        agent = replace(
            agent,
            settings=self.settings.changed(**changes),
            revision=agent.knowledge.snapshot(agent.revision).revision,
        )
        if self.own.agent:
            return Runner(self, agent, HostRuns(self.own.agent, agent, self._stopped))
        if self.fleet and isinstance(agent.knowledge, Draft):
            self._warn_of_draft()
        elif self.fleet:
            return Runner(self, agent, RemoteRuns(self.fleet, agent, self.cache))
        return Runner(self, agent, LocalRuns(agent, self._stopped))

    def can_grade(self, task: Task) -> bool:
        return bool(self.own.metric or task.answers)

    def graded(self, trace: Trace, task: Task) -> Trace:
        """By the user's metric if there is one, and otherwise against the task's answers."""
        if metric := self.own.metric:
            return with_grades(trace, task.answers, partial(grade_by_metric, metric, task))
        return self.grader.graded(trace, task.answers)

    def standard(self, task: Task) -> str:
        """A digest of what the task is graded by. Empty if nothing can grade it."""
        if self.own.metric:
            return fingerprint([self.own.metric_stamp, ascii(task.row)])
        return fingerprint(task.answers) if task.answers else ""

    def judge(self) -> dict[str, Any]:
        """`trusted` is None until an answer has needed it."""
        return {"model": self.agent.models.judge.name, "trusted": self.grader.passed_trial}

    def finish(self) -> dict[str, Any]:
        """Ends the job. Returns what its report says of the replays and the judge."""
        self.cache.finish()
        return {"replayed": self.cache.replayed.figures(), "judge": self.judge()}

    def _warn_of_draft(self) -> None:
        if not self._has_warned:
            logger.warning("servers cannot read a draft, so the runs that use it are made here")
        self._has_warned = True

    def note_outcome(self, task: Task, error: ServiceError | None) -> None:
        with self._lock:
            if error:
                self._unanswered[task.id] = error
            else:
                self._model_has_answered = True
        self.check_model(_TASKS_BEFORE_GIVING_UP)

    def check_model(self, tasks: int = 1) -> None:
        """A model that has failed this many tasks and finished none is set up wrongly."""
        with self._lock:
            if not self._model_has_answered and len(self._unanswered) >= tasks:
                raise next(iter(self._unanswered.values()))


@dataclass(frozen=True)
class Runner:
    bench: Bench
    agent: Agent
    runs: HostRuns | LocalRuns | RemoteRuns

    def seed(self, task: Task, number: int) -> int:
        """The same in every arm, and wherever in its file the task stands."""
        return int(fingerprint([self.agent.settings.seed or 0, task.question, number])[:7], 16)

    def run(self, task: Task, number: int) -> Trace:
        """A run that crashes comes back too, unscored."""
        seed = self.seed(task, number)
        trace, failure = self.runs.attempt(task, seed)
        if trace or not isinstance(failure, InputError):
            self._report(task, failure)
        if trace is None:
            run = blank_run(task.question, model=self.agent.models.agent.name, seed=seed)
            trace = Trace(run_id=new_run_id(), run=run, steps=[], usage=total_usage())
        if failure:
            trace["error"] = str(failure) or repr(failure)
        return self.bench.graded(trace, task)

    def _report(self, task: Task, failure: Exception | None) -> None:
        if isinstance(failure, InputError):  # The task was read, so the fault is in the settings.
            raise failure
        if failure is None or isinstance(failure, ServiceError):
            self.bench.note_outcome(task, failure)


def nothing_scored(reasons: Iterable[str]) -> ExpseekError:
    """The error that ends a job in which no run has a grade."""
    commonest = Counter(reasons).most_common(1)
    return ExpseekError(
        f"no run could be scored: {commonest[0][0] if commonest else 'none was made'}"
    )
