"""Writes guidance for the latest step of a run, and judges whether it needs any."""

from dataclasses import dataclass

from langchain_core.messages import BaseMessage, HumanMessage

from expseek.errors import ContextFullError, ExpseekError, ServiceError
from expseek.guidance import evidence, grounding, lessons, replies
from expseek.guidance.gate import step_random
from expseek.guidance.reading import agrees, mistake, reread
from expseek.guidance.trouble import repeats, sign_of_trouble
from expseek.knowledge import Snapshot, Triplet
from expseek.models.model import Model
from expseek.models.request import Reply, Request
from expseek.models.roles import Models
from expseek.prompts import as_text, render
from expseek.protocol.pictures import pictures_of, with_pictures
from expseek.protocol.transcript import Frame, conversation, digest
from expseek.records import Citation, Guidance, Reading, Run, Step
from expseek.settings import Settings
from expseek.text import clip, count_words

PICKED_TOPICS = 3
_EMBEDDED_REPLY_TOKENS = 80
_LEAST_SURE_READING = 0.1
_RAMBLING_WORDS = 12
_FAILED = "it failed"
_MOST_FAILURES = 2
_PAPER_TOPICS = 200
_PAPER_TRIPLETS_A_TOPIC = 20


@dataclass(frozen=True)
class _Room:
    topics: int
    triplet_chars: int
    history_chars: int


_HOSTED = _Room(topics=8, triplet_chars=520, history_chars=3900)
_EMBEDDED = _Room(topics=4, triplet_chars=260, history_chars=2000)
_PAPER = _Room(topics=_PAPER_TOPICS, triplet_chars=1500, history_chars=60_000)


@dataclass
class Guide:
    """One consultation. Nothing that fails here stops the run: the step's notes say what did."""

    run: Run
    steps: list[Step]
    frame: Frame
    settings: Settings
    models: Models
    knowledge: Snapshot
    _quotes: list[Citation] | None = None

    def advise(self) -> Guidance | None:
        try:
            if self.settings.guidance == "retrieval":
                return self._paste_nearest()
            if not self._as_published and self.models.guide.is_tiny:
                return self._point_at_evidence()
            if self.settings.guidance == "no-bank":
                return self._write({})
            if self._as_published:
                return self._write(self._pick_topics())
            return self._pick_and_write()
        except ExpseekError as error:
            self._note(f"no guidance: {_FAILED}: {error}", outage=True)
            return None

    def judge(self) -> bool | None:
        try:
            reply = self._ask(self.models.judge, render("judge_step"), replies.VERDICT_GRAMMAR)
        except ExpseekError as error:
            self._note(f"no verdict: {_FAILED}: {error}", outage=True)
            return None
        return replies.read_verdict(reply["text"])

    def _paste_nearest(self) -> Guidance | None:
        for triplet in lessons.nearest(self.knowledge, self._step["kind"], self._query(), 1):
            text = f"A past mistake: {triplet.behaviour} {triplet.mistake} {triplet.guidance}"
            text = clip(text, _PAPER.triplet_chars)
            return Guidance(text=text, topics=[triplet.topic], lessons=[triplet.id])
        self._note("no guidance: the bank is empty")
        return None

    def _point_at_evidence(self) -> Guidance | None:
        """A tiny model's advice is noise, so the lesson is given as it stands."""
        question, answer = self.run["question"], self._step["answer"]
        gate = self._step["gate"]
        if self.frame.coached and repeats(self.steps) and gate and gate["trigger"] == "trouble":
            self._note("no guidance: the agent must answer next, and cooldown would shield that")
            return None
        quotes = self._key_quotes()
        if not answer or not quotes or evidence.is_closed(answer, question):
            return self._grounded(self._nearest_lesson(), quotes)
        if any(
            step["reading"]["quote"] == quotes[0]["quote"]
            for step in self.steps
            if "reading" in step
        ):
            self._note("no guidance: the best sentence has been read twice already")
            return None
        reading = reread(self.models.guide, question, quotes[0])
        if reading is None:
            return self._grounded(self._nearest_lesson(), quotes)
        self._step["reading"] = reading
        if "answer" not in self.settings.band and (moot := self._why_moot(answer, reading)):
            self._note(f"no guidance: a second reading found {moot}")
            return None
        marked = Citation(source=reading["source"], quote=reading["words"])
        return self._grounded(self._nearest_lesson(), [marked])

    def _why_moot(self, answer: str, reading: Reading) -> str | None:
        if agrees(answer, reading, self.run["question"]):
            return "the same answer"
        rambles = count_words(answer) > _RAMBLING_WORDS
        if rambles or sign_of_trouble(self.run, self.steps):
            return None
        return "nothing clear" if reading["probability"] < _LEAST_SURE_READING else None

    def _nearest_lesson(self) -> Triplet | None:
        topics = {} if self.settings.guidance == "no-bank" else self._shortlist(1)
        return next((triplets[0] for triplets in topics.values()), None)

    def _grounded(self, lesson: Triplet | None, quotes: list[Citation]) -> Guidance:
        gap = "reading" not in self._step
        return grounding.grounded(lesson, self.run["question"], self.steps, quotes, gap=gap)

    def _pick_and_write(self) -> Guidance | None:
        topics = self._shortlist(self._room.topics)
        if not topics:
            return self._write({})
        picks = min(PICKED_TOPICS, len(topics))
        shown = lessons.describe(topics, self._room.triplet_chars, with_behaviour=False)
        request = render("guide", situation=self._situation(), lessons=shown, count=picks)
        reply = self._ask(
            self.models.guide, request, replies.grammar(topics=len(topics), picks=picks)
        )
        picked = self._picked(reply, list(topics), bare=False) or list(topics)[:picks]
        return self._guidance(reply, {name: topics[name] for name in picked})

    def _pick_topics(self) -> lessons.Topics:
        kind = self._step["kind"]
        names = self.knowledge.topics(kind)
        if len(names) > _PAPER_TOPICS:
            names = list(self._shortlist(_PAPER_TOPICS))
        if not names:
            return {}
        picks = min(PICKED_TOPICS, len(names))
        shown = "\n".join(lessons.numbered(names))
        request = render("guide_topics", situation=self._situation(), topics=shown, count=picks)
        grammar = replies.grammar(topics=len(names), picks=picks, guidance=False)
        picked = self._picked(self._ask(self.models.guide, request, grammar), names, bare=True)
        return {
            name: self.knowledge.triplets(kind, name, _PAPER_TRIPLETS_A_TOPIC)
            for name in picked or self._shortlist(PICKED_TOPICS)
        }

    def _write(self, topics: lessons.Topics) -> Guidance | None:
        shown = lessons.describe(topics, self._room.triplet_chars, with_behaviour=True)
        shown = shown and f"\nLessons from past mistakes:\n<lessons>\n{shown}\n</lessons>\n"
        request = render("guide_write", situation=self._situation(), lessons=shown)
        return self._guidance(self._ask(self.models.guide, request, replies.grammar()), topics)

    def _shortlist(self, size: int) -> lessons.Topics:
        try:
            return lessons.shortlist(self.knowledge, self._step["kind"], self._query(), size)
        except ExpseekError as error:
            self._note(f"guided without the bank: {error}", outage=True)
            return {}

    def _picked(self, reply: Reply, offered: list[str], *, bare: bool) -> list[str]:
        known, unknown = replies.read_topics(reply["text"], offered, bare=bare)
        if unknown:
            self._note(f"unknown topics were ignored: {', '.join(unknown[:5])}")
        return known[:PICKED_TOPICS]

    def _guidance(self, reply: Reply, topics: lessons.Topics) -> Guidance | None:
        text = replies.read_guidance(reply["text"], cut=reply["cut"])
        offered = [triplet for triplets in topics.values() for triplet in triplets]
        quotes = [] if self._as_published else self._key_quotes()
        if text:
            used = [triplet.id for triplet in offered]
            guidance = Guidance(text=text, topics=list(topics), lessons=used)
            if quotes and self._step["kind"] == "answer":  # A process step has only just read them.
                guidance["quotes"] = quotes
            return guidance
        if self._as_published or not (offered or quotes):
            self._note("no guidance: the guide's reply held none")
            return None
        self._note("the guide's reply held no guidance, so the lesson stands in for it")
        return self._grounded(next(iter(offered), None), quotes)

    def _ask(self, model: Model, request: str, grammar: str) -> Reply:
        if sum(_FAILED in " ".join(step["notes"]) for step in self.steps) >= _MOST_FAILURES:
            raise ServiceError("it is not asked again in this run")
        seed = step_random(self.run, self._step["index"], "guide").getrandbits(31)

        def ask(messages: list[BaseMessage]) -> Reply:
            most = _EMBEDDED_REPLY_TOKENS if model.is_embedded else self.settings.max_tokens
            seeded = None if self.settings.seed is None else seed
            return model.reply(
                Request(messages, most, seed=seeded, grammar=grammar, needs_images=False)
            )

        # Its server has the agent's prompt cached. But a guide takes worked examples for the run.
        room = self._room
        if model is self.models.agent and not self.frame.coached:
            trimmed = self._step["trimmed"]
            try:
                return ask(
                    conversation(self.frame, self.run, self.steps, trimmed=trimmed, closing=request)
                )
            except ContextFullError:
                room = _EMBEDDED
        history = digest(self.run["question"], self.steps, room.history_chars)
        parts = [render("guide_history", history=history), request]
        if "host_tools" in self.run:
            tools = clip("\n".join(self.run["host_tools"]), room.history_chars // 2) or "(none)"
            parts.insert(0, render("guide_tools", tools=as_text(tools)))
        prompt = "\n\n".join(parts)
        shown = [*self.run["images"], *self._step["images"]]
        pictures = pictures_of(self.frame.images, shown, self.run, self.steps)
        return ask([HumanMessage(with_pictures(prompt, pictures))])

    def _note(self, note: str, *, outage: bool = False) -> None:
        self._step["notes"] = [*self._step["notes"], note]
        self._step["outage"] |= outage

    def _situation(self) -> str:
        subject = "answer" if self._step["kind"] == "answer" else "latest step"
        if self._as_published:
            return f"Its {subject} may be wrong."
        doubt = sign_of_trouble(self.run, self.steps)
        read = grounding.describe(self.run["question"], self.steps, self._key_quotes())
        return f"Its {subject} may be wrong{f': {doubt}' if doubt else ''}.\n{read}".strip()

    def _key_quotes(self) -> list[Citation]:
        if self._quotes is None:
            self._quotes = grounding.key_quotes(self.run["question"], self.steps)
        return self._quotes

    def _query(self) -> str:
        step = self._step
        doubt = sign_of_trouble(self.run, self.steps) or ""
        if "reading" in step:  # The question's subject would drown out the kind of mistake.
            return doubt or mistake(step["answer"] or "", step["reading"])
        parts = [self.run["question"], step["thought"], step["answer"] or ""]
        return " ".join([doubt, *(clip(part, 300) for part in parts)]).strip()

    @property
    def _step(self) -> Step:
        return self.steps[-1]

    @property
    def _as_published(self) -> bool:
        return self.settings.method == "paper"

    @property
    def _room(self) -> _Room:
        if self._as_published:
            return _PAPER
        return _EMBEDDED if self.models.guide.is_embedded else _HOSTED
