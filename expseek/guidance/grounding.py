"""Ties guidance to the run's own evidence, with no model."""

from expseek.guidance import evidence
from expseek.knowledge import Triplet
from expseek.prompts import as_text, render
from expseek.records import Citation, Guidance, Step
from expseek.text import clip, one_line

_MOST_MISSING_WORDS = 8
_LESSON_CHARS = 400
_SHOWN_QUOTE_CHARS = 300


def key_quotes(question: str, steps: list[Step]) -> list[Citation]:
    """The sentence that best matches the question, and one for the words that it leaves open."""
    ranked = evidence.bearing_on(question, steps)
    if not ranked:
        return []
    still_open = evidence.content_words(question) - evidence.content_words(ranked[0]["quote"])

    def covered(each: Citation) -> int:
        return len(still_open & evidence.content_words(each["quote"]))

    second = max(ranked, key=covered)
    return [ranked[0], second] if covered(second) > 1 else ranked[:1]


def describe(question: str, steps: list[Step], quotes: list[Citation]) -> str:
    """For a guide's prompt."""
    lines = [clip(one_line(each["quote"]), _SHOWN_QUOTE_CHARS) for each in quotes]
    shown = lines and render("guide_evidence", quotes=as_text("\n".join(lines)))
    return "\n".join(filter(None, [shown or "", as_text(_gap(question, steps))]))


def grounded(
    lesson: Triplet | None, question: str, steps: list[Step], quotes: list[Citation], *, gap: bool
) -> Guidance:
    """The lesson's own advice, with the quotes to apply it to and, if `gap`, what is missing."""
    advice = clip(lesson.guidance, _LESSON_CHARS) if lesson else render("look_again")
    return Guidance(
        text=" ".join(filter(None, [advice, _gap(question, steps) if gap else ""])),
        topics=[lesson.topic] if lesson else [],
        lessons=[lesson.id] if lesson else [],
        quotes=quotes,
    )


def _gap(question: str, steps: list[Step]) -> str:
    missing = evidence.unanswered(question, steps)[:_MOST_MISSING_WORDS]
    has_read = any(step["passages"] for step in steps)
    return f"Nothing read so far mentions: {', '.join(missing)}." if missing and has_read else ""
