"""Chooses the parts of learning that differ between methods and between sizes of model.

No other code of learning asks which method it follows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from expseek.errors import InputError
from expseek.learning import consolidation, topics, triplets
from expseek.learning.calibration.fitting import AS_PUBLISHED, Procedure, cross_validated
from expseek.learning.cases import Case
from expseek.learning.study import Study
from expseek.models.model import Model
from expseek.policy import PAPERS_TEMPERATURE
from expseek.settings import Settings
from expseek.traces import Trace

_LEARNING_TEMPERATURE = 0.7  # Warmer than `ask`: there is nothing to compare if all rollouts agree.
_AMPLE_CONTEXT = 32_768


@dataclass(frozen=True)
class Method:
    parts: tuple[str, ...]
    temperature: float
    """That of the rollouts."""
    room: Callable[[int], int]
    """The characters for a part of a prompt, from its usual length."""
    find_mistakes: triplets.FindMistakes
    label_topics: topics.LabelTopics
    shortlist: consolidation.Shortlist
    same_skill_cosine: float
    calibrations: tuple[Procedure, ...]
    """The first is reported. The others are stored beside it, for the arms of `eval`."""


def learning_method(settings: Settings, guide: Model) -> Method:
    if settings.method == "paper":
        return Method(
            parts=("banks", "skills"),
            temperature=PAPERS_TEMPERATURE
            if settings.temperature is None
            else settings.temperature,
            room=partial(_room_for_whole_runs, guide),
            find_mistakes=triplets.compare_with_success,
            label_topics=topics.label_in_batches,
            shortlist=consolidation.shortlist_all,
            same_skill_cosine=-1.0,  # The paper keeps one skill.
            calibrations=(AS_PUBLISHED,),
        )
    return Method(
        parts=("banks", "skills", "examples"),
        temperature=_LEARNING_TEMPERATURE if settings.temperature is None else settings.temperature,
        room=partial(_room_for_digests, guide),
        find_mistakes=_find_mistakes_by_size,
        label_topics=topics.label_by_clustering,
        shortlist=consolidation.shortlist_worst,
        same_skill_cosine=0.6,
        calibrations=(cross_validated(), AS_PUBLISHED),
    )


def calibration_procedure(settings: Settings, share: float | None = None) -> Procedure:
    if settings.method != "paper":
        return cross_validated(share)
    if share is not None:
        raise InputError("the paper's method places its own band: drop --share or --method paper")
    return AS_PUBLISHED


# These look at the model only when it is about to be called, since that may have to load it.


def _find_mistakes_by_size(study: Study, case: Case, failed: Trace) -> triplets.Mistakes | None:
    if case.gold and study.model.profile.size == "tiny":
        return triplets.name_kinds(study, case, failed)
    return triplets.compare_with_answer(study, case, failed)


def _room_for_digests(guide: Model, chars: int) -> int:
    return chars // guide.profile.digest_shrink


def _room_for_whole_runs(guide: Model, chars: int) -> int:
    """Less only where the context would not hold it."""
    context = min(guide.connection.context_tokens or _AMPLE_CONTEXT, _AMPLE_CONTEXT)
    return 8 * chars * context // _AMPLE_CONTEXT
