"""ExpSeek's lessons: a verdict on each step of a failed run, and a triplet for each wrong one."""

from collections.abc import Mapping

from pydantic import Field

from expseek.evaluation.matching import contains
from expseek.guidance.evidence import content_words
from expseek.knowledge import Source, Triplet
from expseek.learning.cases import Case, alike, receipt
from expseek.learning.coached import FixedWording, Wording, explain
from expseek.learning.lessons import Study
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


class _Numbered(Shape):
    step: int


class _WrongStep(Wording, _Numbered):
    pass


class _Verdicts(Shape):
    wrong_steps: list[_WrongStep] = Field(json_schema_extra={"maxItems": 3})


def write_triplets(study: Study) -> list[Triplet]:
    """One call for each failed run that has not taught yet. Topics are only proposed here."""
    cases = study.cases
    known = study.knowledge.received([receipt(PART, run) for case in cases for run in case.wrong])
    jobs = [
        (case, runs)
        for case in cases
        if case.right or not study.as_published
        for runs in alike([run for run in case.wrong if receipt(PART, run) not in known])
    ]
    written = study.bench.each("triplets", lambda job: _compare(study, *job), jobs)
    pairs = [pair for each in written for pair in each]
    held = study.hold_back([t for t, wording in pairs if not isinstance(wording, FixedWording)])
    return [triplet for triplet, _ in pairs if triplet.text not in held]


def _compare(study: Study, case: Case, runs: list[Trace]) -> list[tuple[Triplet, Wording]]:
    failed = runs[0]
    wrong: Mapping[int, Wording] | None
    if study.model.is_tiny and case.gold and not study.as_published:
        wrong = explain(study, case, failed, had_read=_where_read(case, failed) is not None)
    else:
        wrong = _judge_steps(study, case, failed)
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


def _judge_steps(study: Study, case: Case, failed: Trace) -> Mapping[int, Wording] | None:
    reference, finding = "No attempt succeeded.", ""
    if case.right:
        success = digest("", case.right[0]["steps"], study.room(_SUCCESS_CHARS))
        reference = f"An attempt that succeeded:\n<history>\n{success}\n</history>"
    if case.gold and not study.as_published:
        finding = "No result of the failed attempt held it word for word."
        if read := _where_read(case, failed):
            finding = f'The result of step {read[0] + 1} held it: "{as_text(read[1])}"'
    verdicts = study.ask(
        _Verdicts,
        "learn_triplets",
        study.pictures(failed),
        failed=digest(case.question, failed["steps"], study.room(_FAILED_CHARS)),
        reference=reference,
        gold=as_text(clip(" | ".join(case.gold), 1000)) or "not known; the one given is wrong",
        finding=finding,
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
