"""The records of a run, shared by graph state, traces, learning and evaluation."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from expseek.settings import StepKind

StopReason = Literal[
    "answer", "max_steps", "repeated_action", "unreadable", "context", "model_error",
    "low_confidence", "token_limit", "time_limit",
]  # fmt: skip
ToolStatus = Literal["ok", "empty", "error", "outage", "unreadable"]
Trigger = Literal[
    "band", "calibrated", "provisional", "trouble", "judge", "always",
    "never", "off", "cooldown", "confirmed", "budget",
]  # fmt: skip


class Usage(TypedDict):
    model_calls: int
    input_tokens: int
    output_tokens: int


class ToolCall(TypedDict):
    name: str
    arguments: dict[str, Any]


class Passage(TypedDict):
    source: str
    text: str
    found: NotRequired[str]
    """The text without what the model itself put there, if it put anything."""
    about: NotRequired[str]
    """The tool's name and arguments, which say what a bare result is about."""


class Citation(TypedDict):
    source: str
    quote: str


class Band(TypedDict):
    lower: float
    upper: float
    signal: str
    origin: Literal["band", "calibrated", "provisional"]


Bands = dict[StepKind, Band]


class Gate(TypedDict):
    trigger: Trigger
    probability: float
    draw: float
    fired: bool
    reason: str


class Guidance(TypedDict):
    text: str
    topics: list[str]
    lessons: list[str]
    """Ids of the triplets behind the text."""
    quotes: NotRequired[list[Citation]]
    """What the run has read that bears on the question. Page text, so never part of `text`."""
    proposal: NotRequired[str]
    """Words offered in place of a doubted answer, which the agent is then not shown again."""
    by: NotRequired[Literal["user"]]
    """Present when a person wrote the text, at a pause or in a fork."""


class Reading(Citation):
    words: str
    """The part of the quote that answers the question, as the guide reads it."""
    probability: float


class Step(TypedDict):
    index: int
    kind: StepKind
    text: str
    """The model's reply as it came; the next three are read from it."""
    thought: str
    tool_calls: list[ToolCall]
    answer: str | None
    untagged: str
    """Plain text of an unreadable reply, which may have been meant as the answer."""
    observation: str | None
    status: ToolStatus | None
    passages: list[Passage]
    images: list[str]
    """References to the images that the step's tools returned."""
    entropy: float | None
    signals: dict[str, float]
    gate: Gate | None
    """None only while the step waits for its tools or for the judge."""
    guidance: Guidance | None
    reading: NotRequired[Reading]
    reply_id: NotRequired[str]
    """Under the middleware, the id of the model's message."""
    result_id: NotRequired[str | None]
    """Under the middleware, the id of the step's last tool message, which guidance follows."""
    notes: list[str]
    """What went wrong around the step without stopping the run."""
    outage: bool
    """Whether a service failed the step's tools, guide or judge, which is no fault of the agent."""
    helper_failed: NotRequired[bool]
    """The guide or the judge failed. After two such steps, neither is asked again."""
    trimmed: int
    """How many of the oldest exchanges were left out of this step's prompt."""
    top_logprobs: int
    usage: Usage
    seconds: float


class Conclusion(TypedDict):
    answer: str
    answer_step: int | None
    """The index of the step that gave the answer."""
    withheld: str | None
    """The answer that `min_confidence` held back."""
    stop_reason: StopReason | None
    supported: bool | None
    """Whether something read holds the answer. None when there are no words to check."""
    citations: list[Citation]
    confidence: float | None


class Turn(TypedDict):
    question: str
    images: list[str]
    answer: str


class WorkedStep(TypedDict):
    call: ToolCall
    result: str


class Example(TypedDict):
    id: str
    question: str
    steps: list[WorkedStep]
    """The last result is the answer."""


class Briefing(TypedDict):
    text: str
    examples: NotRequired[list[Example]]
    """Nearest first."""
    subtasks: list[str]
    retrieved: list[str]
    """Ids of experiences and skills; `used` holds those that reached the text."""
    used: list[str]
    notes: list[str]
    outage: bool


class Correction(TypedDict):
    id: str
    answer: str
    why: str
    wrong: str
    """The answer that the user marked bad."""


class Run(TypedDict):
    question: str
    images: list[str]
    instructions: str
    earlier_turns: list[Turn]
    briefing: Briefing | None
    started: str
    model: str
    seed: int
    revision: int
    options: dict[str, Any]
    work: NotRequired[str]
    """A digest of where the agent looks. A confidence holds only for the work it was fitted on."""
    host_tools: NotRequired[list[str]]
    """Under the middleware, a line on each of the agent's tools."""
    host_tool_names: NotRequired[list[str]]
    correction: NotRequired[Correction]


def blank_run(question: str, *, model: str, seed: int = 0) -> Run:
    """For a run that never started here."""
    return Run(
        question=question,
        images=[],
        instructions="",
        earlier_turns=[],
        briefing=None,
        started="",
        model=model,
        seed=seed,
        revision=0,
        options={},
    )


def new_step(index: int, **fields: Any) -> Step:
    step = Step(
        index=index,
        kind="process" if fields.get("answer") is None else "answer",
        text="",
        thought="",
        tool_calls=[],
        answer=None,
        untagged="",
        observation=None,
        status=None,
        passages=[],
        images=[],
        entropy=None,
        signals={},
        gate=None,
        guidance=None,
        notes=[],
        outage=False,
        trimmed=0,
        top_logprobs=0,
        usage=total_usage(),
        seconds=0.0,
    )
    step.update(fields)  # type: ignore[typeddict-item]
    return step


def no_conclusion() -> Conclusion:
    return Conclusion(
        answer="",
        answer_step=None,
        withheld=None,
        stop_reason=None,
        supported=None,
        citations=[],
        confidence=None,
    )


def total_usage(*parts: Usage) -> Usage:
    return Usage(
        model_calls=sum(part["model_calls"] for part in parts),
        input_tokens=sum(part["input_tokens"] for part in parts),
        output_tokens=sum(part["output_tokens"] for part in parts),
    )


def latest_answer(steps: list[Step]) -> str | None:
    return next((step["answer"] for step in reversed(steps) if step["answer"]), None)


def best_answer(steps: list[Step]) -> str:
    """The latest answer, or else plain text that no tool call followed."""
    since_last_call = takewhile(lambda step: not step["tool_calls"], reversed(steps))
    plain = (step["untagged"] for step in since_last_call if step["untagged"])
    return latest_answer(steps) or next(plain, "")


def run_images(run: Run, steps: Sequence[Step]) -> list[str]:
    """Every image of a run, in the order that names them image_1, image_2 and so on."""
    holders: list[Turn | Run | Step] = [*run["earlier_turns"], run, *steps]
    return list(dict.fromkeys(image for holder in holders for image in holder["images"]))


def follows_guidance(steps: list[Step], index: int) -> bool:
    return index > 0 and steps[index - 1]["guidance"] is not None


def fired(step: Step) -> bool:
    return step["gate"] is not None and step["gate"]["fired"]


def proposal_of(step: Step) -> str | None:
    return step["guidance"].get("proposal") if step["guidance"] else None


def examples_of(run: Run) -> list[Example]:
    return run["briefing"].get("examples", []) if run["briefing"] else []
