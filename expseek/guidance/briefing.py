"""XSkill's inference: briefs the agent, before a task, from stored experiences and skills."""

from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import Field

from expseek.errors import ExpseekError, UnreadableReplyError
from expseek.guidance.skill_reader import OPENING_CHARS, SkillReader, has_more
from expseek.knowledge import Entry, Match, Snapshot
from expseek.models.model import Model
from expseek.models.profiles import Profile
from expseek.parallel import parallel_map
from expseek.prompts import as_text, render
from expseek.protocol.pictures import Picture
from expseek.protocol.structured import Shape, ask_for
from expseek.records import Briefing, Example
from expseek.text import clip, first_words, one_line

EXPERIENCE_WORDS = 64
_A_SUBTASK = 3
_LEAST_COSINE = 0.1
_LEAST_COSINE_OF_A_RULE = 0.25
_QUESTION_CHARS = 4000
_OVERLAP_CHARS = 400
_PARTS_AT_ONCE = 8
_LATER_WORDS = 1200


class _Subtasks(Shape):
    subtasks: list[str] = Field(json_schema_extra={"minItems": 2, "maxItems": 3})


class _Tip(Shape):
    number: int
    text: str


class _Tips(Shape):
    tips: list[_Tip] = Field(json_schema_extra={"maxItems": 3})


class _Workflow(Shape):
    workflow: str


class _Both(_Workflow, _Tips):
    pass


def has_advice(knowledge: Snapshot) -> bool:
    return bool(knowledge.count("skill") or knowledge.experiences("advice"))


def with_examples(briefing: Briefing | None, examples: list[Example]) -> Briefing:
    ids = [example["id"] for example in examples]
    empty = Briefing(text="", subtasks=[], retrieved=[], used=[], notes=[], outage=False)
    briefing = briefing or empty
    retrieved, used = [*briefing["retrieved"], *ids], [*briefing["used"], *ids]
    return {**briefing, "examples": examples, "retrieved": retrieved, "used": used}


@dataclass(frozen=True)
class Briefer:
    model: Model
    room: Profile
    in_stages: bool = False
    """Experiences and the skill are then adapted in a call each."""
    finds_rules: bool = True
    """The user's own experiences are then searched by the question too, and come first."""

    def brief(self, question: str, pictures: list[Picture], knowledge: Snapshot) -> Briefing:
        advice, how = knowledge.only("advice"), (self.in_stages, self.finds_rules)
        return _Recall(question, pictures, advice, self.model, self.room, *how).brief()


@dataclass
class _Recall:
    """Nothing that fails here stops the run: the briefing's `notes` say what did."""

    question: str
    pictures: list[Picture]
    knowledge: Snapshot
    model: Model
    room: Profile
    in_stages: bool
    finds_rules: bool
    notes: list[str] = field(default_factory=list)
    outage: bool = False

    def brief(self) -> Briefing:
        # A first search loads the embedder and Chroma, which can go on while the model thinks.
        subtasks, _ = parallel_map(lambda job: job(), [self._subtasks, self._warm_up], 2)
        experiences, skill = self._retrieve(subtasks)
        passages = self._passages(skill)
        tips, workflow = self._adapt(experiences, skill, passages)
        lines = [f"- {first_words(one_line(tip), EXPERIENCE_WORDS)}" for tip in tips.values()]
        workflow = first_words(workflow, self.room.skill_words)
        return Briefing(
            text="\n\n".join(filter(None, ["\n".join(lines), workflow, workflow and passages])),
            subtasks=subtasks,
            retrieved=[entry.id for entry in [*experiences, skill] if entry],
            used=[*tips, *([skill.id] if skill and workflow else [])],
            notes=self.notes,
            outage=self.outage,
        )

    def _subtasks(self) -> list[str]:
        try:
            if not self.room.splits_tasks:
                return []
            prompt = render("recall_subtasks", question=self._question)
            subtasks = ask_for(_Subtasks, self.model, prompt, self.pictures).subtasks
        except ExpseekError as error:
            self._note("retrieved by the question alone", error)
            return []
        return [clip(subtask, 400) for subtask in subtasks if subtask][:3]

    def _warm_up(self) -> list[str]:
        with suppress(ExpseekError):  # The retrieval will meet it again, and say so.
            self.knowledge.search(clip(self.question, _QUESTION_CHARS), "experience", 1)
        return []

    def _retrieve(self, subtasks: list[str]) -> tuple[list[Entry], Entry | None]:
        question = clip(self.question, _QUESTION_CHARS)
        try:
            # With no subtasks, the rewrite alone says what applies.
            least = _LEAST_COSINE if self.room.splits_tasks else -1.0
            found = [
                match
                for query in subtasks or [question]
                for match in self.knowledge.search(query, "experience", _A_SUBTASK)
            ]
            rules = self._rules(question)
            skills = self.knowledge.search(" ".join([*subtasks, question]), "skill", 1)
        except ExpseekError as error:
            self._note("nothing was retrieved", error)
            return [], None
        found.sort(key=lambda match: -match.score)
        experiences = list(
            {m.entry.id: m.entry for m in [*rules, *found] if m.score >= least}.values()
        )
        most = self.room.experiences
        return experiences[:most], next((m.entry for m in skills if m.score >= least), None)

    def _rules(self, question: str) -> list[Match]:
        """Subtasks leave out the names and things that a user's rule is about."""
        if not self.finds_rules:
            return []
        own = self.knowledge.only("advice", users=True)
        matches = own.search(question, "experience", _A_SUBTASK)
        return [match for match in matches if match.score >= _LEAST_COSINE_OF_A_RULE]

    def _passages(self, skill: Entry | None) -> str:
        """They follow the adapted skill word for word, so that no rewrite can lose a rule."""
        if not has_more(skill):
            return ""
        question = clip(self.question, _QUESTION_CHARS)
        return SkillReader(skill, self.knowledge).bearing_on(question, self.room.passage_chars)

    def _later_rules(self, skill: Entry) -> str:
        """What applies of the text past the opening, read in parts so that any context has room."""
        text, stride = skill.text, OPENING_CHARS - _OVERLAP_CHARS
        starts = range(stride, len(text) - _OVERLAP_CHARS, stride)
        parts = [text[start : start + OPENING_CHARS] for start in starts]
        parts = parts[: self.room.skill_parts]

        def read(part: str) -> str:
            words = min(self.room.skill_words, _LATER_WORDS // len(parts))
            prompt = render("recall_part", question=self._question, part=as_text(part), words=words)
            try:
                return first_words(ask_for(_Workflow, self.model, prompt).workflow, words)
            except ExpseekError as error:
                self._note("a part of the skill was not read", error)
                return ""

        workers = self.model.workers(_PARTS_AT_ONCE)
        return "\n".join(filter(None, parallel_map(read, parts, workers)))

    def _adapt(
        self, experiences: list[Entry], skill: Entry | None, passages: str
    ) -> tuple[dict[str, str], str]:
        """The rewritten experiences by id, and the adapted skill; as stored if that fails."""
        tips = {
            entry.id: clip(one_line(entry.text.replace("\n", ": ", 1)), 600)
            for entry in experiences
        }
        workflow = ""
        if skill:
            pieces = [clip(skill.text, OPENING_CHARS), self._later_rules(skill), passages]
            workflow = "\n\n".join(filter(None, pieces))
        try:
            if tips and skill and not self.in_stages:
                both = ask_for(
                    _Both, self.model, self._prompt("both", tips, workflow), self.pictures
                )
                return _by_id(both, list(tips)), both.workflow
            if tips:
                prompt = self._prompt("tips", tips, "")
                tips = _by_id(ask_for(_Tips, self.model, prompt, self.pictures), list(tips))
            if skill:
                prompt = self._prompt("workflow", tips, workflow)
                workflow = ask_for(_Workflow, self.model, prompt, self.pictures).workflow
        except ExpseekError as error:
            self._note("given as stored", error)
        return tips, workflow

    def _note(self, outcome: str, error: ExpseekError) -> None:
        self.notes.append(f"{outcome}: {error}")
        self.outage |= not isinstance(error, UnreadableReplyError)

    def _prompt(self, wanted: str, tips: dict[str, str], workflow: str) -> str:
        listed = "\n".join(f"{number}. {tip}" for number, tip in enumerate(tips.values(), 1))
        return render(
            f"recall_{wanted}",
            question=self._question,
            tips=as_text(listed or "(none)"),
            skill=as_text(workflow),
            words=self.room.skill_words,
        )

    @property
    def _question(self) -> str:
        return as_text(clip(self.question, _QUESTION_CHARS))


def _by_id(reply: _Tips, ids: list[str]) -> dict[str, str]:
    return {
        ids[tip.number - 1]: tip.text
        for tip in reply.tips
        if 0 < tip.number <= len(ids) and tip.text
    }
