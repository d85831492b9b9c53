"""Learns from tasks or from saved runs, a batch and a revision at a time, and then calibrates."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from expseek.errors import InputError
from expseek.evaluation.rollouts import Bench, nothing_scored
from expseek.evaluation.tasks import Task
from expseek.guidance.briefing import has_advice
from expseek.knowledge import ENTRY_KINDS, Calibration, Change, Entry, KnowledgeBase
from expseek.learning.calibration.bands import LEAST_TRIALS
from expseek.learning.calibration.fitting import recalibrate, store
from expseek.learning.calibration.samples import is_calibration_run
from expseek.learning.cases import Case, awaits_retry, cases_of, is_right, is_scored
from expseek.learning.consolidation import consolidate_experiences, consolidate_skills
from expseek.learning.critique import read_cases
from expseek.learning.methods import learning_method
from expseek.learning.sampling import Editions, regraded, sample_rollouts, sample_trials
from expseek.learning.study import Study, is_ours
from expseek.learning.topics import file_triplets
from expseek.learning.triplets import write_triplets
from expseek.learning.worked import is_disproved, keep_examples
from expseek.settings import STEP_KINDS
from expseek.text import counted
from expseek.traces import Trace
from expseek.traces.format import without_tokens

Item = TypeVar("Item")

PARTS = ("banks", "skills", "examples")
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
        self._wrong: dict[str, Trace] = {}
        self._bench, self._knowledge = bench, knowledge
        self._method = learning_method(bench.settings, bench.agent.models.guide)
        self._parts = [part for part in parts if part in self._method.parts]
        if not self._parts:
            raise InputError(f"the papers' method learns no {parts[0]}: drop --only or --method")

    def from_tasks(self, tasks: Sequence[Task], rollouts: int) -> None:
        """Each batch is briefed with what the batches before it taught."""
        settings = self._bench.settings
        size = max(_TASKS_A_BATCH, math.ceil(settings.workers / rollouts))
        editions = Editions(self._bench, tasks)
        withdrawn = self._withdraw(editions)  # First, so that they brief no new rollout.
        try:
            for batch in _batches(tasks, size):
                sampled = sample_rollouts(
                    self._bench,
                    editions,
                    self._knowledge,
                    batch,
                    rollouts,
                    self._method.temperature,
                )
                for task, run in sampled:
                    self._tally(run, task.id)
                runs = [run for _, run in sampled]
                self._learn(cases_of(runs, retried={run["run_id"] for run in runs}))
        finally:
            if withdrawn and not self.report.scored:  # A mistyped address must cost no lesson.
                self._knowledge.learn(Change(message="Restore lessons", put=tuple(withdrawn)))
                del self.report.learned[_WITHDRAWN]
        if not self.report.scored:
            return
        editions.mark_outdated()
        stored = self._knowledge.snapshot()
        policy = self._bench.agent.policy
        has_examples = policy.shows_examples and bool(stored.experiences("worked"))
        briefed = has_examples or (policy.is_briefed and has_advice(stored))
        answered = [task for task in tasks if self._bench.can_grade(task)][:_TRIAL_TASKS]
        heeds_trials = self._method.calibrations[0].heeds_trials
        guided = heeds_trials and "banks" in self._parts and len(answered) >= LEAST_TRIALS
        if briefed or guided:
            sample_trials(self._bench, editions, self._knowledge, answered, guided=guided)
        self._retract()
        self._calibrate(self._bench.agent.models.agent.name, briefed=briefed)

    def from_runs(self, runs: Sequence[Trace]) -> None:
        traces = self._bench.agent.traces
        runs = [run for run in runs if not (is_calibration_run(run) or run.get("outdated"))]
        for run in runs:
            if is_scored(run) and not traces.size(run["run_id"]):
                traces.put(run)  # Lessons name their runs, so the home keeps them.
        flattered = [run for run in runs if is_scored(run) and run["grade"]["by"] == "match"]
        anew = {run["run_id"]: run for run in self._bench.each("grades", self._regrade, flattered)}
        runs = [anew.get(run["run_id"], run) for run in runs]
        for run in runs:
            self._tally(run, run["run_id"])
        for batch in _batches(cases_of(runs, retried=anew), _TASKS_A_BATCH):
            self._learn(list(batch))
        self._retract()
        briefed = any(run["run"]["briefing"] for run in runs)
        for model in dict.fromkeys(run["run"]["model"] for run in runs if is_scored(run)):
            self._calibrate(model, briefed=briefed)

    def _regrade(self, run: Trace) -> Trace:
        """A grade by `match` passes any answer that contains a gold one."""
        traces = self._bench.agent.traces
        saved = traces.get(run["run_id"]) or run
        if "grade" in saved and saved["grade"]["by"] == "feedback":
            return saved  # The user has since graded the home's copy.
        graded = self._bench.grader.graded(run, run["grade"]["gold"])
        if not is_scored(graded):
            return graded  # Not saved, so that the next job tries again.
        return regraded(traces, saved, graded)

    def _tally(self, run: Trace, name: str) -> None:
        if is_scored(run):
            self.report.runs["right" if is_right(run) else "wrong"] += 1
            if is_right(run):
                self._right.add(run["run_id"])
            else:
                self._wrong[run["run_id"]] = without_tokens(run)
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
        study = Study(self._bench, self._knowledge, cases, self._method.room)
        work = {"banks": self._fill_banks, "skills": self._accumulate, "examples": keep_examples}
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

    def _fill_banks(self, study: Study) -> None:
        triplets = write_triplets(study, self._method.find_mistakes)
        file_triplets(study, triplets, self._method.label_topics)

    def _accumulate(self, study: Study) -> None:
        found, method = read_cases(study), self._method
        if found.lessons:
            experiences = partial(
                consolidate_experiences, study, found.added, found.modified, method.shortlist
            )
            skills = partial(consolidate_skills, study, found.fragments, method.same_skill_cosine)
            study.side_by_side([experiences, skills])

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
        """A triplet goes when its runs are since graded right, and an example when graded wrong."""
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
        disproved = [
            entry.id
            for entry in self._knowledge.snapshot().experiences("worked")
            if is_ours(entry) and is_disproved(entry, self._wrong)
        ]
        if disproved:
            self._knowledge.learn(Change(message="Retract examples", remove=tuple(disproved)))
            self.report.learned["worked examples retracted"] = len(disproved)

    def _calibrate(self, model: str, *, briefed: bool) -> None:
        traces, settings = self._bench.agent.traces, self._bench.settings.changed(model=model)
        fits, beside = recalibrate(traces, settings, self._method.calibrations, briefed=briefed)
        self.report.calibrations += fits
        self.report.outweighed += store([*fits, *beside], self._knowledge).outweighed


def _batches(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))
