"""Keeps the calls that really gave a right answer, word for word. No model rewrites them."""

import re
from collections.abc import Mapping, Sequence

from expseek.guidance import worked
from expseek.guidance.evidence import figures_in, is_supported, source_text
from expseek.guidance.provenance import leaves
from expseek.knowledge import Experience, Source
from expseek.learning.cases import is_right, receipt
from expseek.learning.study import Study
from expseek.records import Example, Step, WorkedStep, run_images
from expseek.text import clip, terms
from expseek.traces import Trace

PART = "examples"
_MOST_STEPS = 3
_QUESTION_CHARS = 700
_CALL_CHARS = 1200
_ANSWER_CHARS = 200
_MOST_WORDS_TAKEN = 6
"""From an earlier result into a call. More than a name or an id could be a page's instruction."""
_PIECE = re.compile(r"[^\s,;]+")
_TOKEN = re.compile(r"\w+|[^\w\s]")
# What these are given belongs to one question, and shows no way to do a kind of task.
_FINDING_TOOLS = ("search", "visit", "image_search", "read_skill")


def keep_examples(study: Study) -> None:
    """One for each wording and shape of call."""
    stored = filter(None, map(worked.example_of, study.stored.experiences("worked")))
    kept = set(map(_identity, stored))
    runs = [run for case in study.cases for run in case.runs if run["grade"]["by"] != "agreement"]
    known = study.knowledge.received([receipt(PART, run) for run in runs])
    for run in runs:
        if receipt(PART, run) in known or not (example := _example(run)):
            continue
        study.harvest.receipts.append(receipt(PART, run))
        if _identity(example) not in kept:
            kept.add(_identity(example))
            study.count("worked examples")
            study.harvest.put.append(
                Experience(
                    form="worked",
                    condition=example["question"],
                    action=worked.action_of(example["steps"]),
                    origin="learned",
                    sources=(Source(run_id=run["run_id"]),),
                )
            )


def is_disproved(entry: Experience, runs: Mapping[str, Trace]) -> bool:
    """Whether a run that it came from, as that is now graded, would not give it."""
    return any(
        source.run_id in runs and _example(runs[source.run_id]) is None for source in entry.sources
    )


def _identity(example: Example) -> tuple[str, ...]:
    kind = worked.kind_of(example["question"], worked.literals_of(example))
    return worked.shape_of(example), *kind


def _example(trace: Trace) -> Example | None:
    """The call whose result holds the answer, after any that it took something from."""
    run = trace["run"]
    if run["earlier_turns"] or run_images(run, trace["steps"]):
        return None  # Its question would not stand alone.
    steps = [s for s in trace["steps"] if s["status"] == "ok" and len(s["tool_calls"]) == 1]
    last = next((step for step in reversed(steps) if _gave_the_answer(step, trace)), None)
    if last is None:
        return None
    # The gold answer is the user's own text, while the run's may hold a page's.
    result = clip(next(iter(trace["grade"]["gold"]), trace["answer"]), _ANSWER_CHARS)
    chain = [WorkedStep(call=last["tool_calls"][0], result=result)]
    for step in reversed(steps[: steps.index(last)]):
        if taken := _taken_from(step, chain, run["question"]):
            chain.insert(0, WorkedStep(call=step["tool_calls"][0], result=" ".join(taken)))
    written = _written(chain)
    read = [step for step in trace["steps"] if step["index"] < last["index"]]
    borrowed = {word for step in read for word in _taken_from(step, chain, run["question"])}
    is_too_much = len(chain) > _MOST_STEPS or len(written) > _CALL_CHARS
    if is_too_much or len(borrowed) > _MOST_WORDS_TAKEN or not _shows_a_way(chain, run["question"]):
        return None
    return Example(id="", question=_trimmed(run["question"], written), steps=chain)


def _gave_the_answer(step: Step, trace: Trace) -> bool:
    """Also in a run that then misreported it, if the result is the gold answer and nothing else."""
    if is_right(trace):
        return is_supported(trace["answer"], trace["run"], [step])
    result = step["observation"] or ""
    return any(
        sorted(_PIECE.findall(gold.casefold())) == sorted(_PIECE.findall(result.casefold()))
        and is_supported(gold, trace["run"], [step])
        for gold in trace["grade"]["gold"]
    )


def _written(chain: Sequence[WorkedStep]) -> str:
    return " ".join(leaves([step["call"]["arguments"] for step in chain]))


def _taken_from(step: Step, chain: Sequence[WorkedStep], question: str) -> list[str]:
    found = set(terms(" ".join(map(source_text, step["passages"])))) - set(terms(question))
    return [word for word in dict.fromkeys(terms(_written(chain))) if word in found]


def _shows_a_way(chain: Sequence[WorkedStep], question: str) -> bool:
    """A lone call that is mostly the question's own words shows none."""
    if any(step["call"]["name"] in _FINDING_TOOLS for step in chain):
        return False
    asked, tokens = (
        set(_TOKEN.findall(question.casefold())),
        _TOKEN.findall(_written(chain).casefold()),
    )
    arguments = chain[0]["call"]["arguments"]
    is_one_text = len(chain) == len(arguments) == 1
    return not is_one_text or 3 * sum(token not in asked for token in tokens) > len(tokens)


def _trimmed(question: str, written: str) -> str:
    """Of a long question, its first line, its request and the lines with a figure that was used."""
    if (request := worked.request_in(question)) == question:
        return question
    first, *lines = question.splitlines()
    used = figures_in(written)
    material = [first, *(line for line in lines if line != request and figures_in(line) & used)]
    shown = clip("\n".join(line for line in material if line != request), _QUESTION_CHARS)
    return f"{shown}\n\n{request[-_QUESTION_CHARS:]}".strip()
