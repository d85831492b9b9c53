"""Grades a run against its gold answers: by matching first, then by the judge if one is set."""

from collections.abc import Sequence

from langchain_core.messages import HumanMessage

from expseek.errors import ServiceError
from expseek.evaluation.matching import is_accurate
from expseek.guidance.conclusion import DONT_KNOW
from expseek.guidance.replies import VERDICT_GRAMMAR, read_verdict
from expseek.models.model import Model
from expseek.models.request import Request
from expseek.prompts import as_text, render
from expseek.text import clip
from expseek.traces import Grade, Trace

_SHOWN_CHARS = 4000
_VERDICT_TOKENS = 2048  # Room for a judge that reasons first.


def unscored(gold: Sequence[str], reason: str) -> Grade:
    return Grade(correct=None, by="unscored", gold=list(gold), reason=reason)


def failure_of(trace: Trace) -> str | None:
    """Why the run says nothing about the agent, if it does not."""
    if trace.get("stop_reason") in (None, "model_error"):
        return trace.get("error", "the run did not finish")
    for step in trace["steps"]:
        if step["outage"]:
            return clip("; ".join(step["notes"]) or step["observation"] or "", 300)
    briefing = trace["run"]["briefing"]
    return "; ".join(briefing["notes"]) if briefing and briefing["outage"] else None


def grade(trace: Trace, gold: Sequence[str], judge: Model | None) -> Grade:
    if failure := failure_of(trace):
        return unscored(gold, failure)
    if not gold:
        return unscored(gold, "the task has no answer")
    answer = trace.get("answer", "")
    if trace.get("withheld") and answer == DONT_KNOW:
        return Grade(correct=False, by="match", gold=list(gold), reason="the answer was withheld")
    matched = is_accurate(answer, gold)
    if matched or not answer or judge is None:
        return Grade(correct=matched, by="match", gold=list(gold), reason="")
    texts = {"question": trace["run"]["question"], "gold": " | ".join(gold), "answer": answer}
    prompt = render("judge_answer", **{k: as_text(clip(v, _SHOWN_CHARS)) for k, v in texts.items()})
    request = Request(
        [HumanMessage(prompt)],
        _VERDICT_TOKENS,
        grammar=VERDICT_GRAMMAR,
        is_usable=lambda reply: read_verdict(reply["text"]) is not None,
    )
    try:
        verdict = read_verdict(judge.reply(request)["text"])
    except ServiceError as error:
        return unscored(gold, str(error))
    if verdict is None:
        return unscored(gold, "the judge gave no verdict")
    return Grade(correct=verdict, by="judge", gold=list(gold), reason="")
