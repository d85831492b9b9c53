"""Learns from tasks or from saved runs, a batch and a revision at a time, and then calibrates."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from expseek.evaluation.rollouts import Bench, nothing_scored
from expseek.evaluation.tasks import Task
from expseek.knowledge import ENTRY_KINDS, Calibration, Change, Entry, KnowledgeBase
from expseek.learning import experiences, skills
from expseek.learning.calibration import unless_better_founded
from expseek.learning.calibration.dosing import LEAST_TRIALS
from expseek.learning.calibration.samples import is_calibration_run
from expseek.learning.cases import Case, awaits_retry, cases_of, is_right, is_scored
from expseek.learning.critique import read_cases
from expseek.learning.lessons import Study, is_ours
from expseek.learning.recalibration import recalibrate
from expseek.learning.sampling import Editions, sample_rollouts, sample_trials
from expseek.learning.topics import file_triplets
from expseek.learning.triplets import write_triplets
from expseek.settings import STEP_KINDS
from expseek.text import counted
from expseek.traces import Trace

Item = TypeVar("Item")

PARTS = ("banks", "skills")
_TASKS_A_BATCH = 8
_TRIAL_TASKS = 200
_WITHDRAWN = "outdated lessons retracted"


@dataclass
class Report:
    runs: Counter[str] = field(default_factory=Counter)
    learned: Counter[str] = field(default_factory=Counter)
    failures: list[dict[str, str]] = field(default_factory=list)
    unusable: Counter[str] = field(default_factory=Counter)
    held: dict[str, str] = field(default_factory=dict)
    """Proposal ids, each with the reason to review it."""
    calibrations: list[Calibration] = field(default_factory=list)
    outweighed: list[Calibration] = field(default_factory=list)
    """Those that were not stored, because the one in force is better founded."""
    ungraded: Counter[str] = field(default_factory=Counter)
    """Why each run that is not among the `failures` has no grade."""

    @property
    def scored(self) -> int:
        return self.runs["right"] + self.runs["wrong"]

    def check_scored(self) -> None:
        if not self.scored:
            reasons = [failure["reason"] for failure in self.failures]
            raise nothing_scored(reasons or self.ungraded.elements())


class Learner:
    def __init__(
        self, bench: Bench, knowledge: KnowledgeBase, parts: Sequence[str] = PARTS
    ) -> None:
        """`knowledge` is the home's, or a draft of it."""
        self.report = Report()
        self._right: set[str] = set()
        self._bench, self._knowledge, self._parts = bench, knowledge, parts

    def from_tasks(self, tasks: Sequence[Task], rollouts: int) -> None:
        """Each batch is briefed with what the batches before it taught."""
        settings = self._bench.settings
        size = max(_TASKS_A_BATCH, math.ceil(settings.workers / rollouts))
        editions = Editions(self._bench, tasks)
        withdrawn = self._withdraw(editions)  # First, so that they brief no new rollout.
        try:
            for batch in _batches(tasks, size):
                sampled = sample_rollouts(self._bench, editions, self._knowledge, batch, rollouts)
                for task, run in sampled:
                    self._tally(run, task.id)
                self._learn(cases_of([run for _, run in sampled], retried=True))
        finally:
            if withdrawn and not self.report.scored:  # A mistyped address must cost no lesson.
                self._knowledge.learn(Change(message="Restore lessons", put=tuple(withdrawn)))
                del self.report.learned[_WITHDRAWN]
        if not self.report.scored:
            return
        editions.mark_outdated()
        stored = self._knowledge.snapshot()
        briefed = (
            bool(stored.count("experience") + stored.count("skill")) and settings.uses_briefing
        )
        answered = [task for task in tasks if task.answers][:_TRIAL_TASKS]
        guided = (
            "banks" in self._parts and settings.method != "paper" and len(answered) >= LEAST_TRIALS
        )
        if briefed or guided:
            sample_trials(self._bench, editions, self._knowledge, answered, guided=guided)
        self._retract()
        self._calibrate(self._bench.agent.models.agent.name, briefed=briefed)

    def from_runs(self, runs: Sequence[Trace]) -> None:
        traces = self._bench.agent.traces
        runs = [run for run in runs if not (is_calibration_run(run) or run.get("outdated"))]
        for run in runs:
            self._tally(run, run["run_id"])
            if is_scored(run) and not traces.size(run["run_id"]):
                traces.put(run)  # Lessons name their runs, so the home keeps them.
        for batch in _batches(cases_of(runs, retried=False), _TASKS_A_BATCH):
            self._learn(list(batch))
        self._retract()
        briefed = any(run["run"]["briefing"] for run in runs)
        for model in dict.fromkeys(run["run"]["model"] for run in runs if is_scored(run)):
            self._calibrate(model, briefed=briefed, given={run["run_id"] for run in runs})

    def _tally(self, run: Trace, name: str) -> None:
        if is_scored(run):
            self.report.runs["right" if is_right(run) else "wrong"] += 1
            self._right.update([run["run_id"]] * is_right(run))
            self.report.runs["provisional"] += run["grade"]["by"] == "agreement"
        elif awaits_retry(run):
            self.report.runs["unscored"] += 1
            failure = {"question": run["run"]["question"], "reason": run["grade"]["reason"]}
            self.report.failures.append({"task": name, **failure})
        else:
            self.report.runs["ungraded"] += 1
            reason = run["grade"]["reason"] if "grade" in run else ""
            self.report.ungraded[reason or "there is no answer to grade against"] += 1

    def _learn(self, cases: list[Case]) -> None:
        study = Study(self._bench, self._knowledge, cases)
        work = {"banks": _fill_banks, "skills": _accumulate}
        study.side_by_side([partial(work[part], study) for part in self._parts])
        if study.outage:  # Finished calls are cached, so the whole batch can wait for a rerun.
            raise study.outage
        harvest = study.harvest
        for lesson, reason in {each.id: (each, why) for each, why in harvest.held}.values():
            change = Change(message="Add a lesson that was held back", put=(lesson,))
            self.report.held[self._bench.agent.knowledge.propose(change, reason)] = reason
        self.report.learned += harvest.counts
        self.report.unusable.update(harvest.unusable)
        if harvest.receipts:
            self._knowledge.learn(
                Change(
                    message=f"Learn from {counted(len(cases), 'question')}",
                    put=tuple(sorted(harvest.put, key=lambda entry: entry.kind)),
                    remove=tuple(sorted(harvest.remove)),
                    receipts=tuple(sorted(set(harvest.receipts))),
                )
            )

    def _withdraw(self, editions: Editions) -> list[Entry]:
        """Lessons lose their outdated sources, and go with the last. Returns them as they were."""
        stored = self._knowledge.snapshot()
        before, kept, baseless = [], [], []
        for entry in (each for kind in ENTRY_KINDS for each in stored.entries(kind)):
            sources = tuple(s for s in entry.sources if not editions.is_outdated(s.run_id))
            if is_ours(entry) and sources != entry.sources:
                before.append(entry)
                if sources:
                    kept.append(entry.model_copy(update={"sources": sources}))
                else:
                    baseless.append(entry.id)
        if before:
            message = "Retract what outdated rollouts taught"
            self._knowledge.learn(Change(message=message, put=tuple(kept), remove=tuple(baseless)))
            self.report.learned += Counter({_WITHDRAWN: len(baseless)})
        return before

    def _retract(self) -> None:
        """A triplet goes when every run that it blamed has since been graded right."""
        baseless = [
            entry.id
            for kind in STEP_KINDS
            for entry in self._knowledge.snapshot().entries(kind)
            if is_ours(entry) and entry.sources
            if all(source.run_id in self._right for source in entry.sources)
        ]
        if baseless:
            self._knowledge.learn(Change(message="Retract lessons", remove=tuple(baseless)))
            self.report.learned["triplets retracted"] = len(baseless)

    def _calibrate(self, model: str, *, briefed: bool, given: Collection[str] = ()) -> None:
        settings = self._bench.settings.changed(model=model)
        fits, decided = recalibrate(
            self._bench.agent.traces, settings, briefed=briefed, given=given
        )
        stored = unless_better_founded(decided, self._knowledge.snapshot())
        self.report.calibrations += fits
        self.report.outweighed += [fit for fit in fits if fit in decided and fit not in stored]
        if stored:
            self._knowledge.learn(Change(message=f"Calibrate {model}", put=tuple(stored)))


def _fill_banks(study: Study) -> None:
    file_triplets(study, write_triplets(study))


def _accumulate(study: Study) -> None:
    found = read_cases(study)
    if found.added or found.modified or found.fragments:
        study.side_by_side(
            [
                partial(experiences.consolidate, study, found.added, found.modified),
                partial(skills.consolidate, study, found.fragments),
            ]
        )


def _batches(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))
