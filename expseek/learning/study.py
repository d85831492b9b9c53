"""What a learner works with, and what it brings back."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from expseek.errors import InputError, RefusedPromptError, ServiceError, UnreadableReplyError
from expseek.evaluation.rollouts import Bench
from expseek.knowledge import Entry, KnowledgeBase, Snapshot, Source
from expseek.learning.cases import Case
from expseek.learning.leaks import Lesson, without_gold
from expseek.learning.screening import doubts, taken_from_pages
from expseek.parallel import parallel_map
from expseek.prompts import render
from expseek.protocol.pictures import Picture, pictures_of
from expseek.protocol.structured import Wanted, ask_for
from expseek.traces import Outcome, Trace

Result = TypeVar("Result")

_MOST_TOOL_IMAGES = 4
_MOST_SOURCES = 50


@dataclass
class Harvest:
    put: list[Entry] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    receipts: list[str] = field(default_factory=list)
    held: list[tuple[Entry, str]] = field(default_factory=list)
    """Lessons that wait for review, each with the reason."""
    unusable: list[str] = field(default_factory=list)
    """Why each call that taught nothing did not."""
    counts: Counter[str] = field(default_factory=Counter)


class Study:
    """The work on one batch of cases, against one revision. Safe to share between threads."""

    def __init__(
        self, bench: Bench, knowledge: KnowledgeBase, cases: list[Case], room: Callable[[int], int]
    ) -> None:
        """`room` turns the usual length of a part of a prompt into the one for this guide."""
        self.cases = cases
        self.bench = bench
        self.knowledge = knowledge
        self.stored: Snapshot = knowledge.snapshot()
        self.model = bench.agent.models.guide
        self.room = room
        self.harvest = Harvest()
        self.outage: ServiceError | None = None
        self._workers = bench.workers_for(self.model)
        self._lock = threading.Lock()
        self._doubts: dict[str, str | None] = {}

    def ask(
        self,
        shape: type[Wanted],
        template: str,
        pictures: Sequence[Picture] = (),
        *,
        alone: bool = False,
        **values: object,
    ) -> Wanted | None:
        """None if the reply is unusable or the model is down; `outage` says which."""
        try:
            return ask_for(
                shape, self.model, render(template, **values), pictures, alone=alone, retry=True
            )
        except (UnreadableReplyError, RefusedPromptError) as error:
            self.harvest.unusable.append(str(error))
        except ServiceError as error:
            self.outage = error
        return None

    def count(self, event: str, times: int = 1) -> None:
        with self._lock:
            self.harvest.counts[event] += times

    def side_by_side(self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        return parallel_map(lambda job: job(), jobs, self._workers)

    def outcomes(self, ids: list[str]) -> dict[str, Outcome]:
        """As they were when first asked for in this batch, so that a rerun asks the same."""

        def count() -> list[tuple[int, ...]]:
            found = self.bench.agent.traces.outcomes(ids)
            return [tuple(found.get(id, Outcome(0, 0, 0))) for id in ids]

        runs = [run["run_id"] for case in self.cases for run in case.runs]
        counts = self.bench.remember(["outcomes", ids, runs], count)
        return {id: Outcome(*row) for id, row in zip(ids, counts, strict=True)}

    def history(self, ids: list[str]) -> dict[str, str]:
        return {id: f"{o.right} right, {o.wrong} wrong" for id, o in self.outcomes(ids).items()}

    def pictures(self, run: Trace, *, with_tool_images: bool = False) -> list[Picture]:
        made = [image for step in run["steps"] for image in step["images"]] * with_tool_images
        wanted = list(dict.fromkeys([*run["run"]["images"], *made[-_MOST_TOOL_IMAGES:]]))
        try:
            return pictures_of(self.bench.agent.images, wanted, run["run"], run["steps"])
        except InputError:  # The run comes from another home.
            self.count("prompts without their images")
            return []

    def screened(self, lesson: Lesson, case: Case) -> Lesson | None:
        """The lesson without the gold answer, unless it is rejected or held back for review."""
        clean = without_gold(lesson, case.question, case.gold)
        if clean is None:
            self.count("rejected for giving the answer away")
        elif reason := taken_from_pages(clean, case.question, case.runs):
            self.harvest.held.append((clean, reason))
            return None
        return clean

    def doubted(self, texts: Iterable[str]) -> dict[str, str]:
        """Those that go beyond how to do a task, each with the reason. None is judged twice."""
        texts = list(texts)
        new = sorted({text for text in texts if text not in self._doubts})
        try:
            self._doubts.update(zip(new, doubts(self.model, new, self._workers), strict=True))
        except ServiceError as error:
            self.outage = error
            return dict.fromkeys(texts, str(error))
        return {text: reason for text in texts if (reason := self._doubts[text])}

    def hold_back(self, lessons: Sequence[Entry]) -> set[str]:
        """Sets aside for review those that are doubted, and returns their texts."""
        reasons = self.doubted(lesson.text for lesson in lessons)
        self.harvest.held += [(e, reasons[e.text]) for e in lessons if e.text in reasons]
        return set(reasons)


def is_ours(entry: Entry) -> bool:
    """Learning changes only what it wrote, and nothing that is pinned."""
    return entry.origin == "learned" and not entry.protected


def joined_sources(*entries: Entry) -> tuple[Source, ...]:
    return tuple(dict.fromkeys(s for entry in entries for s in entry.sources))[-_MOST_SOURCES:]
