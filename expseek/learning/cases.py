"""One question's graded runs: the unit that both papers learn from."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from expseek.evaluation.cache import fingerprint
from expseek.evaluation.grading import failure_of
from expseek.evaluation.own_metric import METRIC_FAILED
from expseek.knowledge import Source
from expseek.prompts import as_text
from expseek.text import clip, one_line
from expseek.traces import Trace


@dataclass(frozen=True)
class Case:
    runs: list[Trace]
    """Only scored runs."""
    complete: bool
    """False while an outage keeps one of the question's runs unscored."""

    @property
    def question(self) -> str:
        return self.runs[0]["run"]["question"]

    @property
    def gold(self) -> list[str]:
        return list(dict.fromkeys(answer for run in self.runs for answer in run["grade"]["gold"]))

    @property
    def right(self) -> list[Trace]:
        """Shortest first."""
        return sorted((run for run in self.runs if is_right(run)), key=lambda r: len(r["steps"]))

    @property
    def wrong(self) -> list[Trace]:
        return [run for run in self.runs if not is_right(run)]

    @property
    def sources(self) -> tuple[Source, ...]:
        return tuple(Source(run_id=run["run_id"]) for run in self.runs)


def is_right(run: Trace) -> bool:
    return bool(run["grade"]["correct"])


def is_scored(run: Trace) -> bool:
    graded = "grade" in run and run["grade"]["correct"] is not None
    if graded and run.get("withheld") and run["grade"]["by"] != "feedback":
        return False  # Its grade is that of "I don't know".
    return graded and bool(run["steps"]) and not any(step["outage"] for step in run["steps"])


def awaits_retry(run: Trace) -> bool:
    """Unscored by an outage, and not for want of an answer to compare with."""
    if "grade" not in run or is_scored(run) or run.get("withheld"):
        return False
    grade = run["grade"]
    return bool(grade["gold"] or failure_of(run) or grade["reason"].startswith(METRIC_FAILED))


def metric_remark(run: Trace) -> str:
    """What the user's metric said of the answer, as a line to append to a prompt's own."""
    words = run["grade"]["reason"] if run["grade"]["by"] == "metric" else ""
    return words and f"\nThe grader said of its answer: {as_text(clip(one_line(words), 600))}"


def by_question(runs: Iterable[Trace]) -> list[list[Trace]]:
    grouped = defaultdict(list)
    for run in runs:
        asked = run["run"]
        grouped[fingerprint([asked["question"], asked["images"], asked["earlier_turns"]])].append(
            run
        )
    return list(grouped.values())


def cases_of(runs: Iterable[Trace], *, retried: Container[str] = ()) -> list[Case]:
    """`retried` has the ids of the runs that the same command, run again, would grade anew."""
    return [
        Case(scored, complete=not any(r["run_id"] in retried and awaits_retry(r) for r in group))
        for group in by_question(runs)
        if (scored := [run for run in group if is_scored(run)])
    ]


def alike(runs: Sequence[Trace]) -> list[list[Trace]]:
    """Runs that did and answered the same teach the same, so one call serves them all."""
    grouped = defaultdict(list)
    for run in runs:
        deeds = [(step["tool_calls"], step["observation"], step["answer"]) for step in run["steps"]]
        grouped[fingerprint([deeds, is_right(run)])].append(run)
    return list(grouped.values())


def receipt(part: str, run: Trace) -> str:
    """Stored with the lessons of a run, so that it is learned from once for each grade."""
    return fingerprint([part, run["run_id"], is_right(run), run["grade"]["gold"]])[:24]
