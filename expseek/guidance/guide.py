"""Writes guidance for the latest step of a run, and judges whether it needs any."""

from dataclasses import dataclass

from langchain_core.messages import BaseMessage, HumanMessage

from expseek.errors import ContextFullError, ExpseekError, ServiceError
from expseek.guidance import lessons, replies
from expseek.guidance.gate import step_random
from expseek.guidance.trouble import sign_of_trouble
from expseek.knowledge import Snapshot
from expseek.models.model import Model
from expseek.models.request import Reply, Request
from expseek.models.roles import Models
from expseek.prompts import as_text, render
from expseek.protocol.pictures import pictures_of, with_pictures
from expseek.protocol.transcript import Frame, conversation, digest
from expseek.records import Guidance, Run, Step
from expseek.settings import Settings
from expseek.text import clip

PICKED_TOPICS = 3
_EMBEDDED_REPLY_TOKENS = 80
_FAILED = "it failed"
_MOST_FAILURES = 2
_PAPER_TOPICS = 200
_PAPER_TRIPLETS_A_TOPIC = 20


@dataclass(frozen=True)
class _Room:
    topics: int
    triplet_chars: int
    history_chars: int


_HOSTED = _Room(topics=8, triplet_chars=520, history_chars=4500)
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

    def advise(self) -> Guidance | None:
        try:
            if self.settings.guidance == "retrieval":
                return self._paste_nearest()
            if self.settings.guidance == "no-bank":
                return self._write({})
            if self.settings.method == "paper":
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
        if not text:
            self._note("no guidance: the guide's reply held none")
            return None
        used = [triplet.id for triplets in topics.values() for triplet in triplets]
        return Guidance(text=text, topics=list(topics), lessons=used)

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

        if model is self.models.agent:  # Its server has the agent's prompt cached.
            trimmed = self._step["trimmed"]
            try:
                return ask(
                    conversation(self.frame, self.run, self.steps, trimmed=trimmed, closing=request)
                )
            except ContextFullError:
                room = _EMBEDDED
        else:
            room = self._room
        history = digest(self.run["question"], self.steps, room.history_chars)
        prompt = f"{render('guide_history', history=history)}\n\n{request}"
        shown = [*self.run["images"], *self._step["images"]]
        pictures = pictures_of(self.frame.images, shown, self.run, self.steps)
        return ask([HumanMessage(with_pictures(prompt, pictures))])

    def _note(self, note: str, *, outage: bool = False) -> None:
        self._step["notes"] = [*self._step["notes"], note]
        self._step["outage"] |= outage

    def _situation(self) -> str:
        doubt = sign_of_trouble(self.run, self.steps) if self.settings.method != "paper" else None
        subject = "answer" if self._step["kind"] == "answer" else "latest step"
        return as_text(f"Its {subject} may be wrong{f': {doubt}' if doubt else ''}.")

    def _query(self) -> str:
        step = self._step
        doubt = sign_of_trouble(self.run, self.steps) or ""
        parts = [self.run["question"], step["thought"], step["answer"] or ""]
        return " ".join([doubt, *(clip(part, 300) for part in parts)]).strip()

    @property
    def _step(self) -> Step:
        return self.steps[-1]

    @property
    def _room(self) -> _Room:
        if self.settings.method == "paper":
            return _PAPER
        return _EMBEDDED if self.models.guide.is_embedded else _HOSTED
