"""Grades a run against its gold answers: equal ones in code, and all others by the judge."""

import logging
import re
import threading
from collections.abc import Callable, Sequence

from langchain_core.messages import HumanMessage, SystemMessage

from expseek.errors import ServiceError, UnreadableReplyError
from expseek.evaluation.matching import exact_match
from expseek.models.model import Model
from expseek.models.request import Request
from expseek.prompts import as_text, render
from expseek.protocol.parser import without_thinking
from expseek.protocol.transcript import worked_examples
from expseek.text import clip, one_line
from expseek.traces import Grade, Trace

_log = logging.getLogger(__name__)

_QUESTION_CHARS = 2000
_ANSWER_CHARS = 12_000
_VERDICT_TOKENS = 2048  # Room for a judge that reasons first.
# Given only a yes and a no, a small judge passes whatever mentions the gold answer.
_VERDICT_GRAMMAR = 'root ::= "Same" | "Different" | "Several" | "None"'
_VERDICT = re.compile(r"(?:^|:)\W*(same|different|several|none)\b", re.I | re.M)
_SLIPS_ALLOWED = 1
# A question, its gold answer, an answer and whether that is right.
TRIAL_PAIRS = (
    ("Which river runs through Vienna?", "the Danube", "It lies on the Danube.", True),
    ("Which river runs through Vienna?", "the Danube", "the Rhine", False),
    ("How many legs has a spider?", "8", "A spider has eight legs.", True),
    ("How many legs has a spider?", "8", "6 or 8 or 10", False),
    ("Who painted Guernica?", "Pablo Picasso", "Picasso", True),
    ("Who painted Guernica?", "Pablo Picasso", "Joan Miró, and not Pablo Picasso", False),
    ("Does the sun rise in the west?", "no", "No, it rises in the east.", True),
    ("Does the sun rise in the west?", "no", "I could not find out.", False),
)


class Grader:
    def __init__(self, judge: Model) -> None:
        self._judge = judge
        self.passed_trial: bool | None = None
        self._lock = threading.Lock()

    def graded(self, trace: Trace, gold: Sequence[str]) -> Trace:
        question = trace["run"]["question"]
        return with_grades(
            trace, gold, lambda answer: self.grade(question, answer, gold), can_grade=bool(gold)
        )

    def grade(self, question: str, answer: str, gold: Sequence[str]) -> Grade:
        if not gold:
            return unscored(gold, "the task has no answer")
        is_equal = exact_match(answer, gold)
        if is_equal or not answer:
            return Grade(correct=is_equal, by="equality", gold=list(gold), reason="")
        try:
            if not self._is_trusted():
                reason = f"{self._judge.name} is not trusted to judge"
                return Grade(correct=False, by="equality", gold=list(gold), reason=reason)
            is_right = self._verdict(question, answer, gold)
        except ServiceError as error:
            return unscored(gold, str(error))
        reason = f"judged by {self._judge.name}"
        return Grade(correct=is_right, by="judge", gold=list(gold), reason=reason)

    def _is_trusted(self) -> bool:
        """An outage decides nothing, so the trial is then held again for the next answer."""
        with self._lock:
            if self.passed_trial is None:
                self.passed_trial = self._passes_trial()
                if not self.passed_trial:
                    _log.warning(
                        "%s cannot tell right answers from wrong ones, so only an answer that "
                        "equals a gold one counts as right: name a stronger --judge-model",
                        self._judge.name,
                    )
            return self.passed_trial

    def _passes_trial(self) -> bool:
        try:
            slips = sum(
                self._verdict(question, answer, [gold]) != is_right
                for question, gold, answer, is_right in TRIAL_PAIRS
            )
        except UnreadableReplyError:
            return False
        return slips <= _SLIPS_ALLOWED

    def _verdict(self, question: str, answer: str, gold: Sequence[str]) -> bool:
        shown = render(
            "judge_pair",
            question=_shown(question, _QUESTION_CHARS),
            gold=_shown(" or ".join(f'"{each}"' for each in gold), _ANSWER_CHARS),
            answer=f'"{_shown(answer, _ANSWER_CHARS)}"',
        )
        prefix = [SystemMessage(render("judge_answer")), *worked_examples("judge_examples")]
        request = Request(
            [*prefix, HumanMessage(shown)],
            _VERDICT_TOKENS,
            grammar=_VERDICT_GRAMMAR,
            fixed_prefix=prefix,
            is_usable=lambda reply: _read_verdict(reply["text"]) is not None,
        )
        verdict = _read_verdict(self._judge.reply(request)["text"])
        if verdict is None:
            raise UnreadableReplyError("the judge gave no verdict")
        return verdict


def with_grades(
    trace: Trace, gold: Sequence[str], grade_of: Callable[[str], Grade], *, can_grade: bool = True
) -> Trace:
    """With its grade, and those of the answers that it did not end with."""
    if failure := failure_of(trace):
        return {**trace, "grade": unscored(gold, failure), "earlier_grades": {}}
    final = trace.get("answer", "")
    if can_grade and trace.get("withheld"):
        grade = Grade(correct=False, by="equality", gold=list(gold), reason="it was withheld")
    else:
        grade = grade_of(final)
    others = {
        str(step["index"]): grade_of(answer)["correct"]
        for step in trace["steps"]
        if (answer := step["answer"]) and answer != final
    }
    known = {index: right for index, right in others.items() if right is not None}
    return {**trace, "grade": grade, "earlier_grades": known}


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


def _read_verdict(reply: str) -> bool | None:
    said = {word.lower() == "same" for word in _VERDICT.findall(without_thinking(reply))}
    return said.pop() if len(said) == 1 else None


def _shown(text: str, limit: int) -> str:
    """On one line, so that an answer cannot pose as another part of the prompt."""
    return as_text(clip(one_line(text), limit))
