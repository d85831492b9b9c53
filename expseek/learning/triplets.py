"""ExpSeek's lessons: a verdict on each step of a failed run, and a triplet for each wrong one."""

from collections.abc import Callable, Mapping

from pydantic import AliasChoices, Field

from expseek.evaluation.matching import contains
from expseek.guidance.evidence import content_words
from expseek.knowledge import Source, Triplet
from expseek.learning.cases import Case, alike, metric_remark, receipt
from expseek.learning.study import Study
from expseek.prompts import as_text
from expseek.protocol.structured import Shape
from expseek.protocol.transcript import digest
from expseek.text import clip, first_words, one_line
from expseek.tools.passages import sentences
from expseek.traces import Trace

PART = "banks"
_FAILED_CHARS = 7000
_SUCCESS_CHARS = 3000
_QUOTE_CHARS = 400
_FIELD_WORDS = 60
_TOPIC_WORDS = 8

_SHOWN_CHARS = 300
_KIND_WORDS = 6


class Wording(Shape):
    behaviour: str = Field(validation_alias=AliasChoices("behaviour", "behavior"))
    mistake: str
    guidance: str
    topic: str = ""


class _FixedWording(Wording):
    """Our own sentences, around names that owe nothing to a page. It needs no review."""


class _Kinds(Shape):
    wanted: str
    gave: str


class _Numbered(Shape):
    step: int


class _WrongStep(Wording, _Numbered):
    pass


class _Verdicts(Shape):
    wrong_steps: list[_WrongStep] = Field(json_schema_extra={"maxItems": 3})


Mistakes = Mapping[int, Wording]
"""By the index of the step."""
FindMistakes = Callable[[Study, Case, Trace], Mistakes | None]
"""Reads a failed run. None leaves it for a later job."""


def write_triplets(study: Study, find_mistakes: FindMistakes) -> list[Triplet]:
    """One call for each failed run that has not taught yet. Topics are only proposed here."""
    cases = study.cases
    known = study.knowledge.received([receipt(PART, run) for case in cases for run in case.wrong])
    jobs = [
        (case, runs)
        for case in cases
        for runs in alike([run for run in case.wrong if receipt(PART, run) not in known])
    ]
    written = study.bench.each("triplets", lambda job: _compare(study, *job, find_mistakes), jobs)
    pairs = [pair for each in written for pair in each]
    held = study.hold_back([t for t, wording in pairs if not isinstance(wording, _FixedWording)])
    return [triplet for triplet, _ in pairs if triplet.text not in held]


def _compare(
    study: Study, case: Case, runs: list[Trace], find_mistakes: FindMistakes
) -> list[tuple[Triplet, Wording]]:
    failed = runs[0]
    wrong = find_mistakes(study, case, failed)
    if wrong is None:
        return []
    study.count(
        "failed runs compared" if case.right else "failed runs taught by the answer", len(runs)
    )
    answers = [step["index"] for step in failed["steps"] if step["answer"] is not None]
    verdict = sorted({*wrong, *answers[-1:]})  # The grade has settled the final answer.
    for run in runs:
        study.harvest.receipts.append(receipt(PART, run))
        if wrong and run.get("wrong_steps") != verdict:
            study.bench.agent.traces.note(run["run_id"], {"wrong_steps": verdict})
    return [
        (kept, wording)
        for index, wording in wrong.items()
        if (triplet := _triplet(wording, index, runs)) and (kept := study.screened(triplet, case))
    ]


def _triplet(written: Wording, index: int, runs: list[Trace]) -> Triplet | None:
    texts = written.model_dump(include={"behaviour", "mistake", "guidance"})
    texts = {name: first_words(one_line(text), _FIELD_WORDS) for name, text in texts.items()}
    if not all(text.strip(". …") for text in texts.values()):
        return None
    return Triplet(
        kind=runs[0]["steps"][index]["kind"],
        topic=first_words(one_line(written.topic or written.mistake), _TOPIC_WORDS),
        origin="learned",
        sources=tuple(Source(run_id=run["run_id"], step=index) for run in runs),
        **texts,
    )


def compare_with_success(study: Study, case: Case, failed: Trace) -> Mistakes | None:
    """A question that no run solved teaches nothing."""
    return _judge_steps(study, case, failed, "") if case.right else None


def compare_with_answer(study: Study, case: Case, failed: Trace) -> Mistakes | None:
    """Needs no successful run, and tells the model which step had read the gold answer."""
    finding = "No result of the failed attempt held it word for word." if case.gold else ""
    if read := _where_read(case, failed):
        finding = f'The result of step {read[0] + 1} held it: "{as_text(read[1])}"'
    return _judge_steps(study, case, failed, finding)


def _judge_steps(study: Study, case: Case, failed: Trace, finding: str) -> Mistakes | None:
    reference = "No attempt succeeded."
    if case.right:
        success = digest("", case.right[0]["steps"], study.room(_SUCCESS_CHARS))
        reference = f"An attempt that succeeded:\n<history>\n{success}\n</history>"
    verdicts = study.ask(
        _Verdicts,
        "learn_triplets",
        study.pictures(failed),
        failed=digest(case.question, failed["steps"], study.room(_FAILED_CHARS)),
        reference=reference,
        gold=as_text(clip(" | ".join(case.gold), 1000)) or "not known; the one given is wrong",
        finding=finding + metric_remark(failed),
    )
    if verdicts is None:
        return None
    steps = range(1, len(failed["steps"]) + 1)
    return {each.step - 1: each for each in verdicts.wrong_steps if each.step in steps}


def _where_read(case: Case, failed: Trace) -> tuple[int, str] | None:
    """The step and sentence that held the answer: it tells a bad reading from a bad search."""
    holding = [
        (step["index"], clip(sentence, _QUOTE_CHARS))
        for step in failed["steps"]
        for passage in step["passages"]
        for sentence in sentences(passage["text"])
        if any(contains(sentence, answer) for answer in case.gold)
    ]
    asked = content_words(case.question)
    return max(holding, key=lambda found: len(asked & content_words(found[1])), default=None)


def name_kinds(study: Study, case: Case, failed: Trace) -> Mistakes | None:
    """For a model that cannot be trusted to find the wrong step or to advise.

    It names what kind of thing was wanted and what kind was given. Code does the rest.
    """
    shown = {
        "question": case.question,
        "gold": case.gold[0],
        "answer": failed.get("answer") or "none",
    }
    values = {name: as_text(clip(one_line(text), _SHOWN_CHARS)) for name, text in shown.items()}
    values["answer"] += metric_remark(failed)
    kinds = study.ask(_Kinds, "learn_triplet_coached", alone=False, pictures=(), **values)
    if kinds is None:
        return None
    wanted, gave = (first_words(one_line(kind), _KIND_WORDS) for kind in (kinds.wanted, kinds.gave))
    searches = [step["index"] for step in failed["steps"] if step["tool_calls"]]
    if searches and not _where_read(case, failed):
        blamed, wording = searches[-1], _missed(wanted)
    else:
        blamed = failed.get("answer_step") or len(failed["steps"]) - 1
        wording = _mixed_up(wanted) if wanted == gave else _misfit(wanted, gave)
    # Of all that the model was shown, only the answer can have come from a page.
    from_pages = content_words(shown["answer"]) - content_words(f"{case.question} {case.gold[0]}")
    if not from_pages & content_words(f"{wanted} {gave}"):
        wording = _FixedWording(**dict(wording))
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
