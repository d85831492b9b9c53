"""Triplets from a small model, which cannot be trusted to find the wrong step or to advise.

It can name what kind of thing was wanted and what kind was given. Code does the rest.
"""

from pydantic import AliasChoices, Field

from expseek.guidance.evidence import content_words
from expseek.learning.cases import Case
from expseek.learning.lessons import Study
from expseek.prompts import as_text
from expseek.protocol.structured import Shape
from expseek.text import clip, first_words, one_line
from expseek.traces import Trace

_SHOWN_CHARS = 300
_KIND_WORDS = 6


class Wording(Shape):
    behaviour: str = Field(validation_alias=AliasChoices("behaviour", "behavior"))
    mistake: str
    guidance: str
    topic: str = ""


class FixedWording(Wording):
    """Our own sentences, around names that owe nothing to a page. It needs no review."""


class _Kinds(Shape):
    wanted: str
    gave: str


def explain(
    study: Study, case: Case, failed: Trace, *, had_read: bool
) -> dict[int, Wording] | None:
    """`had_read` says that a result held the answer: the fault is then the answer step's."""
    shown = {
        "question": case.question,
        "gold": case.gold[0],
        "answer": failed.get("answer") or "none",
    }
    values = {name: as_text(clip(one_line(text), _SHOWN_CHARS)) for name, text in shown.items()}
    kinds = study.ask(_Kinds, "learn_triplet_coached", alone=False, pictures=(), **values)
    if kinds is None:
        return None
    wanted, gave = (first_words(one_line(kind), _KIND_WORDS) for kind in (kinds.wanted, kinds.gave))
    searches = [step["index"] for step in failed["steps"] if step["tool_calls"]]
    if searches and not had_read:
        blamed, wording = searches[-1], _missed(wanted)
    else:
        blamed = failed.get("answer_step") or len(failed["steps"]) - 1
        wording = _mixed_up(wanted) if wanted == gave else _misfit(wanted, gave)
    # Of all that the model was shown, only the answer can have come from a page.
    from_pages = content_words(shown["answer"]) - content_words(f"{case.question} {case.gold[0]}")
    if not from_pages & content_words(f"{wanted} {gave}"):
        wording = FixedWording(**dict(wording))
    return {blamed: wording}


def _missed(wanted: str) -> Wording:
    return Wording(
        topic="Results without the wanted fact",
        behaviour="It stopped searching after results that did not hold the fact.",
        mistake=f"The question wanted {wanted}, and nothing that it had read gave that.",
        guidance=f"If the results do not give {wanted} for the subject, search with other words.",
    )


def _mixed_up(wanted: str) -> Wording:
    return Wording(
        topic="Right kind of thing, wrong one",
        behaviour=f"It gave {wanted} from the text.",
        mistake="The text named several, and this one belongs to something else.",
        guidance=f"When a question wants {wanted} and the text has several, use the sentence that "
        "shares the most words with the question.",
    )


def _misfit(wanted: str, gave: str) -> Wording:
    return Wording(
        topic="Wrong kind of answer",
        behaviour=f"It gave {gave}.",
        mistake=f"The question wanted {wanted}, not {gave}.",
        guidance=f"When a question wants {wanted}, copy that from the text, and not {gave}.",
    )
