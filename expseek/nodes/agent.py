"""What every node works with: the settings, models, tools, knowledge and traces of a graph."""

from dataclasses import dataclass

from langchain_core.language_models import LanguageModelLike

from expseek.guidance.guide import Guide
from expseek.images import ImageStore
from expseek.knowledge import KnowledgeBase
from expseek.models.replay import Memory
from expseek.models.roles import Models, open_models
from expseek.nodes.toolbox import Toolbox, Tools
from expseek.protocol.transcript import Frame, frame
from expseek.records import Run, Step
from expseek.settings import Settings
from expseek.traces import TraceStore


@dataclass(frozen=True)
class Agent:
    settings: Settings
    models: Models
    tools: Toolbox
    images: ImageStore
    knowledge: KnowledgeBase
    traces: TraceStore
    earlier_runs: TraceStore
    """Where provisional bands come from."""
    revision: int | None = None
    """Of the knowledge. By default each run takes the latest."""

    def frame(self, run: Run) -> Frame:
        """A small model, and the paper's web agent, hear of image tools only with an image."""
        small = self.models.agent.is_embedded
        has_images = any(turn["images"] for turn in [*run["earlier_turns"], run])
        plain = not has_images and (small or self.settings.method == "paper")
        return frame(self.tools.schemas(plain=plain), self.images, small_model=small)

    def guide(self, run: Run, steps: list[Step]) -> Guide:
        knowledge = self.knowledge.snapshot(run["revision"])
        return Guide(run, steps, self.frame(run), self.settings, self.models, knowledge)


def assemble(
    settings: Settings,
    model: LanguageModelLike | None = None,
    guide_model: LanguageModelLike | None = None,
    tools: Tools | None = None,
    remember: Memory | None = None,
) -> Agent:
    """`remember` keeps the responses of models and of the web."""
    models = open_models(settings, model, guide_model, remember)
    settings = settings.changed(model=models.agent.name) if model else settings
    images = ImageStore(settings.home / "images")
    traces = TraceStore(settings.home / "traces")
    return Agent(
        settings=settings,
        models=models,
        tools=Toolbox(settings, tools, models.guide, images, remember),
        images=images,
        knowledge=KnowledgeBase(settings),
        traces=traces,
        earlier_runs=traces,
    )
