"""The things that a knowledge base holds, with those that come with the package."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from pathlib import PureWindowsPath
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
    TypeAdapter,
    model_validator,
)

from expseek.settings import StepKind
from expseek.text import storable

EntryKind = Literal["process", "answer", "experience", "skill"]
ENTRY_KINDS: tuple[EntryKind, ...] = ("process", "answer", "experience", "skill")
Method = Literal["default", "paper"]
Form = Literal["advice", "worked", "correction"]
Fitted = Literal["process", "answer", "confidence"]


def digest(*parts: object) -> str:
    """A short name for JSON values that is the same in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def _normalised(value: object) -> object:
    """One spelling of accents and line ends, so that the same words always give the same id."""
    if not isinstance(value, str):
        return value
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", storable(value)))


OptionalText = Annotated[
    str, StringConstraints(strip_whitespace=True), BeforeValidator(_normalised)
]
Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), BeforeValidator(_normalised)
]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Source(Frozen):
    """The run, and the step of it, that an entry was learned from."""

    run_id: Text
    step: int | None = None


class _Entry(Frozen):
    """Without an id, an entry takes one from its content. Edit with `model_copy` to keep it."""

    attachments: ClassVar[tuple[str, ...]] = ()
    """Fields that go with the wording, and that no edit or rewrite changes."""

    id: OptionalText = ""
    origin: Literal["starter", "imported", "learned", "user"] = "user"
    sources: tuple[Source, ...] = ()
    pinned: bool = False

    @property
    def protected(self) -> bool:
        """Learning leaves it as it is."""
        return self.pinned or self.origin == "user"

    @classmethod
    def content_fields(cls) -> list[str]:
        others = (*_Entry.model_fields, *cls.attachments, "kind")
        return [name for name in cls.model_fields if name not in others]

    @property
    def content(self) -> dict[str, str]:
        """Its kind and what it says, without where it came from."""
        return self.model_dump(exclude={*_Entry.model_fields, *self.attachments})

    @property
    def content_id(self) -> str:
        attached = self.model_dump(include=set(self.attachments), exclude_defaults=True)
        return digest(self.content | attached)

    @model_validator(mode="after")
    def _derive_id(self) -> Self:
        if not self.id:
            object.__setattr__(self, "id", self.content_id)
        return self


class Triplet(_Entry):
    """A past mistake at one kind of step, and the direction to take instead."""

    kind: StepKind
    topic: Text
    behaviour: Text
    mistake: Text
    guidance: Text

    @property
    def text(self) -> str:
        return (
            f"{self.topic}\nBehaviour: {self.behaviour}\nMistake: {self.mistake}\n"
            f"Guidance: {self.guidance}"
        )


class Mistake(Frozen):
    """The answer that a correction overrules."""

    answer: OptionalText = ""
    why: OptionalText = ""
    context: str = ""
    """A digest of the question's images and earlier turns, if it had any."""


class Experience(_Entry):
    """What to do, and when."""

    attachments = ("form", "corrects")

    kind: Literal["experience"] = "experience"
    form: Form = "advice"
    """A `worked` one has a question as its condition, and the calls and answer as its action.
    A `correction` has a question, and the answer that the user gave for it."""
    condition: OptionalText = ""
    action: Text
    corrects: Mistake | None = None

    @property
    def text(self) -> str:
        why = f"\nWhy: {self.corrects.why}" if self.corrects and self.corrects.why else ""
        return f"{self.condition}\n{self.action}{why}".lstrip()


def _inside_folder(path: str) -> str:
    parts = path.split("/")
    is_odd = "\\" in path or PureWindowsPath(path).drive or storable(path) != path
    if is_odd or {"", ".", ".."} & set(parts) or path == "SKILL.md":
        raise ValueError(f"{path!r} cannot name a file in a skill's folder: rename it")
    return path


FilePath = Annotated[str, AfterValidator(_inside_folder)]


class SkillFile(Frozen):
    """A file beside a SKILL.md. `Snapshot.read_file` gives its bytes."""

    path: FilePath
    sha256: str
    size: int
    executable: bool = False


class Skill(_Entry):
    """A workflow in Markdown."""

    attachments = ("front_matter", "files")

    kind: Literal["skill"] = "skill"
    name: Text
    description: Text
    body: Text
    version: Text = Field(default="1", coerce_numbers_to_str=True)
    front_matter: str = ""
    """As YAML, the fields of its SKILL.md other than the name, description and version."""
    files: tuple[SkillFile, ...] = ()

    @property
    def text(self) -> str:
        return f"{self.name}\n{self.description}\n\n{self.body}"


Entry = Triplet | Experience | Skill
ENTRY_TYPES: dict[str, type[Entry]] = {
    "process": Triplet,
    "answer": Triplet,
    "experience": Experience,
    "skill": Skill,
}


class Calibration(Frozen):
    """What is fitted for one model: a band for a kind of step, or the answer's confidence."""

    model: str
    top_logprobs: int
    kind: Fitted
    signal: str
    usable: bool
    lower: float | None = None
    upper: float | None = None
    weights: dict[str, float] = {}
    """Of the confidence's logistic model, by feature."""
    method: Method = "default"
    report: dict[str, JsonValue] = {}

    @property
    def id(self) -> str:
        return calibration_id(self.model, self.top_logprobs, self.kind, self.method)

    @property
    def content_id(self) -> str:
        return digest(self.model_dump())

    @property
    def text(self) -> str:
        """For people to read: the report's findings, without its other figures."""
        fields = self.model_dump(exclude={"weights", "report"})
        fields |= {f"weight of {name}": value for name, value in self.weights.items()}
        fields |= {
            name: self.report.get(name) for name in ("verdict", "reason", "questions", "auroc")
        }
        return "\n".join(
            f"{name}: {round(value, 4) if isinstance(value, float) else value}"
            for name, value in fields.items()
            if value is not None
        )


def calibration_id(model: str, top_logprobs: int, kind: Fitted, method: Method) -> str:
    return digest("calibration", model, top_logprobs, kind, method)


Record = Entry | Calibration


def stored_kind(record: Record) -> str:
    return "calibration" if isinstance(record, Calibration) else record.kind


def searched_texts(records: Iterable[Record]) -> list[str]:
    return [record.text for record in records if not isinstance(record, Calibration)]


def file_hashes(records: Iterable[Record]) -> set[str]:
    return {file.sha256 for each in records if isinstance(each, Skill) for file in each.files}


class Match(NamedTuple):
    """An entry, and its cosine with the text searched for."""

    entry: Entry
    score: float


@cache
def starter_triplets() -> dict[str, Triplet]:
    data = files(__package__).joinpath("starter_banks.json").read_bytes()
    return {each.id: each for each in TypeAdapter(list[Triplet]).validate_json(data)}


@cache
def starter_calibrations() -> dict[str, Calibration]:
    data = files(__package__).joinpath("starter_calibrations.json").read_bytes()
    return {each.id: each for each in TypeAdapter(list[Calibration]).validate_json(data)}
