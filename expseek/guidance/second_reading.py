"""An advisor that writes nothing: the guide marks the words of the best sentence that answer."""

import math
import re

from langchain_core.messages import HumanMessage, SystemMessage

from expseek.guidance.consultation import Advice, Consultation, lesson_as_it_stands
from expseek.guidance.evidence import content_words, is_closed
from expseek.guidance.trouble import repeats
from expseek.models.model import Model
from expseek.models.request import Request
from expseek.prompts import as_text, render
from expseek.protocol.grammar import literal
from expseek.protocol.transcript import worked_examples
from expseek.records import Citation, Reading
from expseek.text import UNSPACED, clip, count_words, one_line

_MOST_TOKENS = 40
_LEAST_SURE_READING = 0.1
_RAMBLING_WORDS = 12
_QUESTION_CHARS = 600
_LETTERS = rf"[^\W{UNSPACED}]+"
_PIECE = re.compile(rf"{_LETTERS}(?:[.,'’]{_LETTERS})*|\S")
_MAY_START = re.compile(r"""[\w$£€¥"“]""")


def advise(case: Consultation) -> Advice:
    """Where nothing can be reread, the nearest lesson is given as it stands."""
    question, answer, gate = case.run["question"], case.step["answer"], case.step["gate"]
    trigger = gate["trigger"] if gate else None
    if case.frame.coached and repeats(case.steps) and trigger == "trouble":
        return Advice(
            note="no guidance: the agent must answer next, and cooldown would shield that"
        )
    reading = None
    if answer and case.quotes and not is_closed(answer, question):
        reread = [step["reading"]["quote"] for step in case.steps if "reading" in step]
        if case.quotes[0]["quote"] in reread:
            return Advice(note="no guidance: the best sentence has been read twice already")
        reading = _reread(case.model, question, case.quotes[0])
    if not (answer and reading):
        return Advice(lesson_as_it_stands(case.shortlist(1), case.quotes, case.gap))
    if trigger != "band" and (moot := _why_moot(case, answer, reading)):
        return Advice(note=f"no guidance: a second reading found {moot}", reading=reading)

    # The question's subject would drown out the kind of mistake.
    lesson = case.shortlist(1, case.doubt or _mistake(answer, reading))
    marked = Citation(source=reading["source"], quote=reading["words"])
    guidance = lesson_as_it_stands(lesson, [marked])
    if case.frame.coached:  # Such an agent, shown its doubted answer, only gives it again.
        guidance["proposal"] = reading["words"]
    return Advice(guidance, reading=reading)


def _why_moot(case: Consultation, answer: str, reading: Reading) -> str | None:
    said, marked = content_words(answer), content_words(reading["words"])
    if said <= marked and marked - said <= content_words(case.run["question"]):
        return "the same answer"
    if case.doubt or count_words(answer) > _RAMBLING_WORDS:
        return None
    return "nothing clear" if reading["probability"] < _LEAST_SURE_READING else None


def _reread(model: Model, question: str, sentence: Citation) -> Reading | None:
    """One call, on that sentence alone: the doubted answer would only be copied."""
    text = one_line("".join(each if each.isprintable() else " " for each in sentence["quote"]))
    grammar = span_grammar(text, question)
    if grammar is None:
        return None
    asked = {"passage": as_text(text), "question": as_text(clip(question, _QUESTION_CHARS))}
    prefix = [SystemMessage(render("reread")), *worked_examples("reread_examples")]
    messages = [*prefix, HumanMessage(render("reread_question", **asked))]
    reply = model.reply(
        Request(messages, _MOST_TOKENS, top_logprobs=1, grammar=grammar, fixed_prefix=prefix)
    )
    words, logprob = reply["text"].strip(), reply.get("logprob")
    if not words or words not in text:
        return None
    probability = 0.0 if logprob is None else math.exp(logprob)
    return Reading(**sentence, words=words, probability=round(probability, 6))


def span_grammar(text: str, question: str) -> str | None:
    """Allows any run of the text's words that has one which the question lacks."""
    asked, pieces = content_words(question), list(_PIECE.finditer(text))
    is_new = [bool(content_words(piece[0]) - asked) for piece in pieces]
    last_new = max((at for at, new in enumerate(is_new) if new), default=-1)
    rules, starts = [], []
    for at, piece in enumerate(pieces):
        word, more = literal(piece[0]), ""
        if at + 1 < len(pieces):
            more = literal(text[piece.end() : pieces[at + 1].start()])
        rules.append(f"any{at} ::= {word}" + (more and f" ({more} any{at + 1})?"))
        if at <= last_new:
            rules.append(
                f"new{at} ::= " + (f"any{at}" if is_new[at] else f"{word} {more} new{at + 1}")
            )
            starts += [f"new{at}"] * bool(_MAY_START.match(piece[0]))
    return "\n".join([f"root ::= {' | '.join(starts)}", *rules]) if starts else None


def _mistake(answer: str, reading: Reading) -> str:
    """What went wrong if the reading is right, in words to look a lesson up by."""
    said = content_words(answer)
    if said < content_words(reading["words"]):
        return "Incomplete answer: it gave one word out of a longer phrase."
    if content_words(reading["words"]) < said:
        return "Not the thing that was asked: it gave a summary instead of one precise thing."
    if not said <= content_words(reading["quote"]):
        return "Answer from the wrong sentence."
    if any(word.isdigit() for word in said):
        return "Wrong date or number."
    return "Wrong person, place or thing: it stood near the right one."
