"""What an advisor is given and gives back, and the means that all advisors share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from langchain_core.messages import BaseMessage, HumanMessage

from expseek.errors import ContextFullError, ExpseekError, ServiceError
from expseek.guidance import evidence
from expseek.guidance.trouble import sign_of_trouble
from expseek.knowledge import Snapshot, Triplet
from expseek.models.model import Model
from expseek.models.profiles import Profile
from expseek.models.request import Reply, Request
from expseek.prompts import as_text, render
from expseek.protocol.pictures import pictures_of, with_pictures
from expseek.protocol.transcript import Frame, conversation, digest
from expseek.records import Citation, Example, Guidance, Reading, Run, Step
from expseek.text import clip

Topics = dict[str, list[Triplet]]

_MOST_FAILURES = 2
_CRAMPED_HISTORY_CHARS = 2000
_CANDIDATES = 40
_MOST_MISSING_WORDS = 8
_LESSON_CHARS = 400


@dataclass(frozen=True)
class Advice:
    guidance: Guidance | None = None
    note: str | None = None
    """Why there is no guidance, or why it is not the usual kind."""
    reading: Reading | None = None


@dataclass
class Consultation:
    """About the latest step of a run, which it never changes."""

    run: Run
    steps: list[Step]
    frame: Frame
    model: Model
    is_agents_model: bool
    room: Profile
    max_tokens: int
    seed: int | None
    banks: Snapshot | None
    find_examples: Callable[[], list[Example]]
    notes: list[str] = field(default_factory=list)
    outage: bool = False

    @property
    def step(self) -> Step:
        return self.steps[-1]

    @cached_property
    def doubt(self) -> str | None:
        return sign_of_trouble(self.run, self.steps)

    @cached_property
    def quotes(self) -> list[Citation]:
        return evidence.key_quotes(self.run["question"], self.steps)

    @property
    def gap(self) -> str:
        """A sentence on the question's words that nothing read has, if there are any."""
        missing = evidence.unanswered(self.run["question"], self.steps)[:_MOST_MISSING_WORDS]
        has_read = any(step["passages"] for step in self.steps)
        return (
            f"Nothing read so far mentions: {', '.join(missing)}." if missing and has_read else ""
        )

    def ask(self, request: str, grammar: str) -> Reply:
        """Shows the model the run, and then the request."""
        if sum(step.get("helper_failed", False) for step in self.steps) >= _MOST_FAILURES:
            raise ServiceError("it is not asked again in this run")
        # Its server has the agent's prompt cached. But a guide takes worked examples for the run.
        if not self.is_agents_model or self.frame.coached:
            return self._reply(self._digest(request, self.room.history_chars), grammar)
        trimmed = self.step["trimmed"]
        whole = conversation(self.frame, self.run, self.steps, trimmed=trimmed, closing=request)
        try:
            return self._reply(whole, grammar)
        except ContextFullError:
            return self._reply(self._digest(request, _CRAMPED_HISTORY_CHARS), grammar)

    def nearest(self, limit: int, query: str | None = None) -> list[Triplet]:
        if self.banks is None:
            return []
        found = self.banks.search(query or self._query(), self.step["kind"], limit)
        return [match.entry for match in found if isinstance(match.entry, Triplet)]

    def shortlist(self, size: int, query: str | None = None) -> Topics:
        """The nearest topics, each with its nearest triplet.

        Starters are general, and so near to everything. They cannot take every place of several.
        """
        try:
            found = self.nearest(_CANDIDATES, query)
        except ExpseekError as error:
            self.notes.append(f"guided without the bank: {error}")
            self.outage = True
            return {}
        own = [triplet for triplet in found if triplet.origin != "starter"][: int(size > 1)]
        topics: Topics = {}
        for triplet in [*own, *found]:
            if len(topics) < size:
                topics.setdefault(triplet.topic, [triplet])
        return topics

    def _query(self) -> str:
        parts = [self.run["question"], self.step["thought"], self.step["answer"] or ""]
        return " ".join([self.doubt or "", *(clip(part, 300) for part in parts)]).strip()

    def _digest(self, request: str, limit: int) -> list[BaseMessage]:
        history = digest(self.run["question"], self.steps, limit)
        parts = [render("guide_history", history=history), request]
        if "host_tools" in self.run:
            tools = clip("\n".join(self.run["host_tools"]), limit // 2) or "(none)"
            parts.insert(0, render("guide_tools", tools=as_text(tools)))
        shown = [*self.run["images"], *self.step["images"]]
        pictures = pictures_of(self.frame.images, shown, self.run, self.steps)
        return [HumanMessage(with_pictures("\n\n".join(parts), pictures))]

    def _reply(self, messages: list[BaseMessage], grammar: str) -> Reply:
        most = self.room.guidance_tokens or self.max_tokens
        request = Request(messages, most, seed=self.seed, grammar=grammar, needs_images=False)
        return self.model.reply(request)


Advisor = Callable[[Consultation], Advice]


def lesson_as_it_stands(topics: Topics, quotes: list[Citation], gap: str = "") -> Guidance:
    """The first lesson's own advice, with the quotes to apply it to."""
    lesson = next((triplets[0] for triplets in topics.values()), None)
    advice = clip(lesson.guidance, _LESSON_CHARS) if lesson else render("look_again")
    return Guidance(
        text=f"{advice} {gap}".strip(),
        topics=[lesson.topic] if lesson else [],
        lessons=[lesson.id] if lesson else [],
        quotes=quotes,
    )
