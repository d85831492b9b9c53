"""What the operations work with: settings, models, knowledge and traces."""

from dataclasses import dataclass
from functools import partial

from expseek.guidance.guide import Guide
from expseek.images import HeldImages, ImageStore
from expseek.knowledge import KnowledgeBase
from expseek.models.roles import Models
from expseek.protocol.transcript import Frame, frame
from expseek.records import Run, Step
from expseek.settings import Settings
from expseek.traces import TraceStore
from expseek.traces.home import SavedRuns
from expseek.traces.store import NoTraces


@dataclass(frozen=True, kw_only=True)
class Coach:
    settings: Settings
    models: Models
    images: ImageStore
    knowledge: KnowledgeBase
    traces: TraceStore
    earlier_runs: TraceStore
    """Where provisional bands come from."""
    revision: int | None = None
    """Of the knowledge. By default each run takes the latest."""

    def frame(self, run: Run) -> Frame:
        return frame([], self.images, small_model=False)

    def guide(self, run: Run, steps: list[Step]) -> Guide:
        knowledge = self.knowledge.snapshot(run["revision"])
        if self.settings.method == "paper":
            knowledge = knowledge.as_published()
        return Guide(run, steps, self.frame(run), self.settings, self.models, knowledge)


def open_coach(settings: Settings, models: Models) -> Coach:
    home = settings.home
    if settings.save_traces:
        traces = TraceStore(home / "traces", partial(SavedRuns(home).trim, settings))
        images = ImageStore(home / "images")
    else:
        traces, images = NoTraces(home / "traces"), HeldImages(home / "images")
    return Coach(
        settings=settings,
        models=models,
        images=images,
        knowledge=KnowledgeBase(settings),
        traces=traces,
        earlier_runs=traces,
    )
