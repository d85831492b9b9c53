"""One run, with all that its page shows looked up and worked out."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any, NamedTuple

from expseek.errors import ExpseekError
from expseek.images import ImageStore
from expseek.knowledge import Entry, KnowledgeBase
from expseek.records import Band, blank_run, new_step, run_images
from expseek.settings import Settings
from expseek.traces import RunSummary, Trace, TracedStep
from expseek.traces.index import summary_of


class Reading(NamedTuple):
    """What the gate compares: the band of the step's kind, and the step's value of its signal."""

    value: float | None
    signal: str
    band: Band | None


@dataclass(frozen=True)
class Story:
    trace: Trace
    summary: RunSummary
    readings: list[Reading]
    entries: dict[str, Entry]
    """The lessons, experiences and skills that the run used, as they were then."""
    image_names: dict[str, str]
    images: ImageStore

    @property
    def steps(self) -> list[TracedStep]:
        return self.trace["steps"]

    @property
    def refined_answers(self) -> list[TracedStep]:
        """The answers from the first guided one on, if another came after it."""
        answers = (step for step in self.steps if step["answer"] is not None)
        chain = list(dropwhile(lambda step: not step["guidance"], answers))
        return chain if len(chain) > 1 else []

    @property
    def quotes(self) -> list[str]:
        return [citation["quote"] for citation in self.trace.get("citations", [])]

    def image_data(self, reference: str) -> str | None:
        with suppress(ExpseekError):
            return self.images.data_url(reference)
        return None


def story_of(trace: Trace, settings: Settings) -> Story:
    filled: Any = {
        **trace,
        "run": {**blank_run("", model=""), **trace["run"]},
        "steps": [{**new_step(n), **step, "index": n} for n, step in enumerate(trace["steps"])],
    }
    images = run_images(filled["run"], filled["steps"])
    return Story(
        trace=filled,
        summary=summary_of(trace["run_id"], filled),
        readings=[_reading(step, filled) for step in filled["steps"]],
        entries=_entries(filled, settings),
        image_names={image: f"image_{number}" for number, image in enumerate(images, 1)},
        images=ImageStore(settings.home / "images"),
    )


def first_difference(one: Story, other: Story) -> int | None:
    """The first step at which two runs wrote, or were told, something else."""
    for step, twin in zip(one.steps, other.steps, strict=False):
        if any(step[key] != twin[key] for key in ("text", "observation", "guidance")):
            return step["index"]
    counts = {len(one.steps), len(other.steps)}
    return min(counts) if len(counts) > 1 else None


def _reading(step: TracedStep, trace: Trace) -> Reading:
    band = trace.get("bands", {}).get(step["kind"])
    signal = band["signal"] if band else "mean"
    return Reading(step["signals"].get(signal) if band else step["entropy"], signal, band)


def _entries(trace: Trace, settings: Settings) -> dict[str, Entry]:
    ids = {id for step in trace["steps"] if step["guidance"] for id in step["guidance"]["lessons"]}
    if briefing := trace["run"]["briefing"]:
        ids.update(briefing["used"])
    for revision in (trace["run"]["revision"], None) if ids else ():
        with suppress(ExpseekError):  # The run may come from another home.
            return KnowledgeBase(settings).snapshot(revision).get_many(ids)
    return {}
