"""XSkill's reading of one task: a summary of each run, a critique across them, a skill fragment."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import Field

from expseek.guidance.briefing import EXPERIENCE_WORDS
from expseek.guidance.evidence import content_words
from expseek.knowledge import Entry, Experience, Skill
from expseek.learning.cases import Case, alike, is_right, metric_remark, receipt
from expseek.learning.consolidation import SkillDraft, as_experience, as_skill, resembles
from expseek.learning.study import Study, is_ours, joined_sources
from expseek.prompts import as_text
from expseek.protocol.structured import Shape
from expseek.protocol.transcript import digest
from expseek.text import clip, first_words, one_line
from expseek.traces import Trace

PART = "skills"
_MOST_OPERATIONS = 3
_RUN_CHARS = 7000
_SUMMARY_WORDS = 200
_MOST_SUMMARIES = 8
_RETOLD_SHARE = 0.6


class _Summary(Shape):
    summary: str


class _Operation(Shape):
    op: str = Field("", json_schema_extra={"enum": ["add", "modify"]})
    id: str | None = ""
    condition: str = ""
    action: str = ""


class _Critique(Shape):
    operations: list[_Operation] = Field(json_schema_extra={"maxItems": _MOST_OPERATIONS})


@dataclass
class Findings:
    added: list[Experience] = field(default_factory=list)
    modified: list[Experience] = field(default_factory=list)
    fragments: list[Skill] = field(default_factory=list)

    @property
    def lessons(self) -> list[Entry]:
        return [*self.added, *self.modified, *self.fragments]


def read_cases(study: Study) -> Findings:
    """A task waits until all its runs are scored, so that it is critiqued once."""
    cases = study.cases
    known = study.knowledge.received([receipt(PART, run) for case in cases for run in case.runs])
    fresh = [c for c in cases if c.complete and {receipt(PART, run) for run in c.runs} - known]
    read = study.bench.each("critiques", lambda case: _read(study, case, known), fresh)
    held = study.hold_back([lesson for each in read for lesson in each.lessons])
    return Findings(
        added=[entry for each in read for entry in each.added if entry.text not in held],
        modified=[entry for each in read for entry in each.modified if entry.text not in held],
        fragments=[entry for each in read for entry in each.fragments if entry.text not in held],
    )


def _read(study: Study, case: Case, known: set[str]) -> Findings:
    groups = alike([*case.right[:1], *case.wrong, *case.right[1:]])[:_MOST_SUMMARIES]
    summaries = study.side_by_side([partial(_summarise, study, case, runs[0]) for runs in groups])
    told = [(runs, summary) for runs, summary in zip(groups, summaries, strict=True) if summary]
    findings = Findings()
    if not told:
        return findings
    successes = [summary for runs, summary in told if is_right(runs[0])]
    critiqued, _ = study.side_by_side(
        [
            lambda: _critique(study, case, told, findings),
            lambda: bool(successes) and _fragment(study, case, successes, findings),
        ],
    )
    if critiqued or findings.fragments:
        study.count("tasks critiqued")
        study.harvest.receipts += {receipt(PART, run) for run in case.runs} - known
    return findings


def _task(case: Case, remark: str = "") -> dict[str, Any]:
    gold = " | ".join(case.gold) or "not known"
    return {
        "question": as_text(clip(case.question, 2000)),
        "gold": as_text(clip(gold, 1000)) + remark,
    }


def _summarise(study: Study, case: Case, run: Trace) -> str | None:
    briefing = run["run"]["briefing"]
    reply = study.ask(
        _Summary,
        "learn_summary",
        study.pictures(run, with_tool_images=True),
        history=digest("", run["steps"], study.room(_RUN_CHARS)),
        briefing=as_text(clip(briefing["text"], study.room(3000))) if briefing else "(none)",
        outcome="succeeded" if is_right(run) else "failed",
        **_task(case, metric_remark(run)),
    )
    return as_text(first_words(one_line(reply.summary), _SUMMARY_WORDS)) if reply else None


def _critique(
    study: Study, case: Case, told: list[tuple[list[Trace], str]], findings: Findings
) -> bool:
    briefings = [run["run"]["briefing"] for run in case.runs]
    ids = list(dict.fromkeys(id for briefing in briefings if briefing for id in briefing["used"]))
    found = study.stored.get_many(ids)
    advice = [e for e in map(found.get, ids) if isinstance(e, Experience) and e.form == "advice"]
    used = {entry.id: entry for entry in advice}
    outcomes = study.history(list(used))
    attempts = [
        f"- {len(runs)} {'succeeded' if is_right(runs[0]) else 'failed'}: {summary}"
        + metric_remark(runs[0])
        for runs, summary in told
    ]
    listed = [f"- id {id} ({outcomes[id]}): {one_line(entry.text)}" for id, entry in used.items()]
    reply = study.ask(
        _Critique,
        "learn_critique",
        study.pictures(case.runs[0]),
        attempts="\n".join(attempts),
        used=as_text("\n".join(listed)) or "(none)",
        most=_MOST_OPERATIONS,
        words=EXPERIENCE_WORDS,
        **_task(case),
    )
    for operation in reply.operations[:_MOST_OPERATIONS] if reply else []:
        target = used.get(operation.id or "") if operation.op.lower() == "modify" else None
        lesson = as_experience(operation.condition, operation.action)
        mends = target and lesson and is_ours(target) and resembles(study.knowledge, lesson, target)
        if lesson is None or not (mends or operation.op.lower() == "add"):
            study.count("operations rejected")
        elif _retells(lesson.text, case):
            study.count("rejected for retelling the task")
        elif lesson := study.screened(lesson.model_copy(update={"sources": case.sources}), case):
            if target:
                kept = {"id": target.id, "sources": joined_sources(target, lesson)}
                findings.modified.append(lesson.model_copy(update=kept))
            else:
                findings.added.append(lesson)
    return reply is not None


def _retells(text: str, case: Case) -> bool:
    """A lesson that is mostly about this task's subject will not help with another."""
    asked = content_words(case.question)
    return len(asked & content_words(text)) >= max(3, _RETOLD_SHARE * len(asked))


def _fragment(study: Study, case: Case, successes: list[str], findings: Findings) -> bool:
    reply = study.ask(
        SkillDraft,
        "learn_fragment",
        study.pictures(case.right[0], with_tool_images=True),
        attempts="\n".join(f"- {summary}" for summary in successes),
        history=digest("", case.right[0]["steps"], study.room(3000)),
        **_task(case),
    )
    skill = as_skill(reply, Case(case.right, True).sources) if reply else None
    if skill and _retells(f"{skill.name} {skill.description}", case):
        study.count("rejected for retelling the task")
    elif skill and (skill := study.screened(skill, case)):
        findings.fragments.append(skill)
    return reply is not None
