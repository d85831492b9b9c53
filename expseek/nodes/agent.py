"""What every node works with: the settings, models, tools, knowledge and traces of a graph."""

from dataclasses import dataclass

from langchain_core.language_models import LanguageModelLike

from expseek.models.replay import Memory
from expseek.models.roles import open_models
from expseek.nodes.toolbox import Toolbox, Tools
from expseek.operations.coach import Coach, open_coach
from expseek.protocol.transcript import Frame, frame
from expseek.records import Run
from expseek.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Agent(Coach):
    tools: Toolbox

    def __post_init__(self) -> None:
        """Learning copies an agent with a draft for its knowledge, which its tools must read."""
        object.__setattr__(self, "tools", self.tools.reading(self.knowledge))

    def frame(self, run: Run) -> Frame:
        """A small model, and the paper's web agent, hear of image tools only with an image."""
        small = self.models.agent.is_embedded
        has_images = any(turn["images"] for turn in [*run["earlier_turns"], run])
        plain = not has_images and (small or self.settings.method == "paper")
        return frame(self.tools.schemas(run, plain=plain), self.images, small_model=small)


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
    coach = open_coach(settings, models)
    return Agent(
        **vars(coach),
        tools=Toolbox(settings, tools, models.guide, coach.images, coach.knowledge, remember),
    )
