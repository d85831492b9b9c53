"""How a run behaves: what the user set, else what the method and the models' profiles say.

No code below this asks which method or model it has.
"""

from dataclasses import dataclass, replace
from functools import partial

from expseek.guidance import advisors, second_reading
from expseek.guidance.briefing import Briefer
from expseek.guidance.consultation import Advisor
from expseek.guidance.gate import Rules
from expseek.knowledge import Snapshot
from expseek.models.profiles import Profile
from expseek.models.roles import Models
from expseek.settings import Settings

PAPERS_TEMPERATURE = 1.0
ADVISORS: dict[str, Advisor] = {
    "written": advisors.write_from_shortlist,
    "second-reading": second_reading.advise,
    "retrieval": advisors.paste_nearest,
}
"""By the name that `--guidance` and a profile give them."""


@dataclass(frozen=True)
class Policy:
    """The default method. It looks at a model's profile only when that is needed."""

    settings: Settings
    models: Models

    @property
    def temperature(self) -> float:
        given = self.settings.temperature
        return self._usual_temperature() if given is None else given

    @property
    def step_tokens(self) -> int:
        is_given = "max_tokens" in self.settings.model_fields_set
        cap = None if is_given else self.models.agent.profile.step_tokens
        return cap or self.settings.max_tokens

    @property
    def always_has_image_tools(self) -> bool:
        return self.models.agent.profile.always_has_image_tools

    @property
    def is_briefed(self) -> bool:
        given = self.settings.briefing
        return self.models.agent.profile.is_briefed if given is None else given

    @property
    def shows_examples(self) -> bool:
        """Unlike advice in prose, they are for every size of model."""
        return self.settings.briefing is not False

    @property
    def briefer(self) -> Briefer:
        return Briefer(self.models.guide, self.guides_room)

    @property
    def heeds_corrections(self) -> bool:
        return True

    @property
    def rules(self) -> Rules:
        settings = self.settings
        is_exact = settings.trigger == "always" or "answer" in settings.band
        return Rules(settings.trigger, settings.guide_steps, lets_answers_stand=not is_exact)

    @property
    def advisor(self) -> Advisor:
        usual = ADVISORS[self.guides_room.advisor]
        return ADVISORS.get(self.settings.guidance) or partial(advisors.with_worked_step, usual)

    @property
    def guides_room(self) -> Profile:
        return self.models.guide.profile

    def banks(self, knowledge: Snapshot) -> Snapshot | None:
        return None if self.settings.guidance == "no-bank" else knowledge

    def _usual_temperature(self) -> float:
        return self.models.agent.profile.temperature


class PapersPolicy(Policy):
    """ExpSeek's gate and guide, and XSkill's briefing, on every model."""

    @property
    def always_has_image_tools(self) -> bool:
        return False

    @property
    def is_briefed(self) -> bool:
        return self.settings.briefing is not False

    @property
    def shows_examples(self) -> bool:
        return False

    @property
    def briefer(self) -> Briefer:
        return replace(super().briefer, in_stages=True, finds_rules=False)

    @property
    def heeds_corrections(self) -> bool:
        return False

    @property
    def rules(self) -> Rules:
        return replace(super().rules, lets_answers_stand=False, heeds_trouble_in_a_band=False)

    @property
    def advisor(self) -> Advisor:
        named = ADVISORS | {"written": advisors.pick_then_write}
        return named.get(self.settings.guidance, advisors.pick_then_write)

    @property
    def guides_room(self) -> Profile:
        return Profile(topics=200, triplet_chars=1500, history_chars=60_000)

    def banks(self, knowledge: Snapshot) -> Snapshot | None:
        return super().banks(knowledge.as_published())

    def _usual_temperature(self) -> float:
        return PAPERS_TEMPERATURE


METHODS: dict[str, type[Policy]] = {"default": Policy, "paper": PapersPolicy}
