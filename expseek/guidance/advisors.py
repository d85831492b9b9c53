"""The ways to turn a doubted step into guidance. Each is an `Advisor`; `policy.py` picks one."""

from dataclasses import replace

from expseek.guidance import replies
from expseek.guidance.consultation import Advice, Advisor, Consultation, Topics, lesson_as_it_stands
from expseek.models.request import Reply
from expseek.prompts import as_text, numbered, render
from expseek.protocol.transcript import correction_text, example_text
from expseek.records import Guidance
from expseek.text import clip, one_line

PICKED_TOPICS = 3
_PASTED_CHARS = 1500
_SHOWN_QUOTE_CHARS = 300
_PAPER_TRIPLETS_A_TOPIC = 20
_NO_GUIDANCE = "no guidance: the guide's reply held none"


def write_from_shortlist(case: Consultation) -> Advice:
    """One call, which picks among the nearest topics and is shown the run's evidence."""
    topics = case.shortlist(case.room.topics)
    situation = _situation_with_evidence(case)
    if topics:
        picks = min(PICKED_TOPICS, len(topics))
        lessons = _describe(topics, case.room.triplet_chars, with_behaviour=False)
        request = render("guide", situation=situation, lessons=lessons, count=picks)
        reply = case.ask(request, replies.grammar(topics=len(topics), picks=picks))
        picked = _picked(case, reply, list(topics), bare=False) or list(topics)[:picks]
        topics = {name: topics[name] for name in picked}
    else:
        reply = _write(case, situation, {})
    if guidance := _guidance(reply, topics):
        if case.quotes and case.step["kind"] == "answer":  # A process step has just read them.
            guidance["quotes"] = case.quotes
        return Advice(guidance)
    if not (topics or case.quotes):
        return Advice(note=_NO_GUIDANCE)
    note = "the guide's reply held no guidance, so the lesson stands in for it"
    return Advice(lesson_as_it_stands(topics, case.quotes, case.gap), note)


def pick_then_write(case: Consultation) -> Advice:
    """ExpSeek's two calls: pick from all topics, then write from their triplets."""
    situation = f"Its {_subject(case)} may be wrong."
    topics = _pick_from_all(case, situation)
    guidance = _guidance(_write(case, situation, topics), topics)
    return Advice(guidance) if guidance else Advice(note=_NO_GUIDANCE)


def paste_nearest(case: Consultation) -> Advice:
    for triplet in case.nearest(1):
        text = f"A past mistake: {triplet.behaviour} {triplet.mistake} {triplet.guidance}"
        text = clip(text, _PASTED_CHARS)
        return Advice(Guidance(text=text, topics=[triplet.topic], lessons=[triplet.id]))
    return Advice(note="no guidance: the bank is empty")


def with_worked_step(advisor: Advisor, case: Consultation) -> Advice:
    """Adds the nearest calls that worked. Where a guide's own advice is weak, they replace it."""
    example = next(iter(case.find_examples()), None) if case.banks else None
    if example is None:
        return advisor(case)
    advice = advisor(case) if case.room.advises_beside_examples else Advice()
    guidance = advice.guidance or Guidance(
        text=render("compare_with_example"), topics=[], lessons=[]
    )
    text, lessons = (
        f"{guidance['text']}\n{example_text(example)}",
        [*guidance["lessons"], example["id"]],
    )
    return replace(advice, guidance={**guidance, "text": text, "lessons": lessons})


def repeat_correction(case: Consultation) -> Advice | None:
    """All the guidance that a corrected run gets. A guide would argue from the documents."""
    if not (correction := case.run.get("correction")):
        return None
    return Advice(Guidance(text=correction_text(case.run), topics=[], lessons=[correction["id"]]))


def finds_mistake(case: Consultation) -> bool | None:
    """For `--trigger judge`. None if the reply says neither."""
    return replies.read_verdict(case.ask(render("judge_step"), replies.VERDICT_GRAMMAR)["text"])


def _pick_from_all(case: Consultation, situation: str) -> Topics:
    kind = case.step["kind"]
    if case.banks is None:
        return {}
    names = case.banks.topics(kind)
    if len(names) > case.room.topics:
        names = list(case.shortlist(case.room.topics))
    if not names:
        return {}
    picks, shown = min(PICKED_TOPICS, len(names)), "\n".join(numbered(names))
    request = render("guide_topics", situation=situation, topics=shown, count=picks)
    reply = case.ask(request, replies.grammar(topics=len(names), picks=picks, guidance=False))
    picked = _picked(case, reply, names, bare=True) or case.shortlist(PICKED_TOPICS)
    return {name: case.banks.triplets(kind, name, _PAPER_TRIPLETS_A_TOPIC) for name in picked}


def _write(case: Consultation, situation: str, topics: Topics) -> Reply:
    shown = _describe(topics, case.room.triplet_chars, with_behaviour=True)
    shown = shown and f"\nLessons from past mistakes:\n<lessons>\n{shown}\n</lessons>\n"
    return case.ask(render("guide_write", situation=situation, lessons=shown), replies.grammar())


def _picked(case: Consultation, reply: Reply, offered: list[str], *, bare: bool) -> list[str]:
    known, unknown = replies.read_topics(reply["text"], offered, bare=bare)
    if unknown:
        case.notes.append(f"unknown topics were ignored: {', '.join(unknown[:5])}")
    return known[:PICKED_TOPICS]


def _guidance(reply: Reply, topics: Topics) -> Guidance | None:
    text = replies.read_guidance(reply["text"], cut=reply["cut"])
    used = [triplet.id for triplets in topics.values() for triplet in triplets]
    return Guidance(text=text, topics=list(topics), lessons=used) if text else None


def _subject(case: Consultation) -> str:
    return "answer" if case.step["kind"] == "answer" else "latest step"


def _situation_with_evidence(case: Consultation) -> str:
    lines = [f"Its {_subject(case)} may be wrong{f': {case.doubt}' if case.doubt else ''}."]
    if quotes := [clip(one_line(each["quote"]), _SHOWN_QUOTE_CHARS) for each in case.quotes]:
        lines.append(render("guide_evidence", quotes=as_text("\n".join(quotes))))
    return "\n".join([*lines, as_text(case.gap)]).strip()


def _describe(topics: Topics, chars_each: int, *, with_behaviour: bool) -> str:
    lines = []
    for heading, triplets in zip(numbered(list(topics)), topics.values(), strict=True):
        lines.append(heading)
        for triplet in triplets:
            parts = {"Mistake": triplet.mistake, "Advice": triplet.guidance}
            if with_behaviour:
                parts = {"Behaviour": triplet.behaviour, **parts}
            share = chars_each // len(parts)
            shown = (f"{label}: {clip(one_line(text), share)}" for label, text in parts.items())
            lines.append(as_text(" ".join(shown)))
    return "\n".join(lines)
