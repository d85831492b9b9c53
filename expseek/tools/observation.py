"""What a tool call returns: compact text for the model, and an artifact for the program."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Generic, NotRequired, TypedDict, TypeVar

from expseek.errors import ExpseekError, InputError, ServiceError
from expseek.parallel import parallel_map
from expseek.records import Passage, ToolStatus
from expseek.text import clip, one_line, storable, terms

T = TypeVar("T")

MAX_PER_CALL = 5
_SUBJECT_CHARS = 80
_TITLE_CHARS = 60


class DocumentsAwayError(ServiceError):
    """The user's documents cannot be read at all, and nothing from the web makes up for that."""


class Hit(TypedDict):
    """One search result."""

    source: str
    title: str
    text: str
    table_header: NotRequired[str]
    image_url: NotRequired[str]


class Artifact(TypedDict):
    status: ToolStatus
    passages: list[Passage]


class ImageArtifact(Artifact):
    images: list[str]


Observation = tuple[str, Artifact]
ImageObservation = tuple[str, ImageArtifact]


def size(lines: Sequence[str]) -> int:
    return sum(len(line) + 1 for line in lines)


def source_line(source: str, title: str) -> str:
    """The address to visit, then the title unless the address already says it."""
    if set(terms(title)) <= set(terms(source)):
        return f"[{source}]"
    return f"[{source}] {clip(title, _TITLE_CHARS)}"


def image_label(name: str, dimensions: tuple[int, int]) -> str:
    return "{} ({}x{})".format(name, *dimensions)


class Call(Generic[T]):
    """The queries or addresses of one tool call, what came of them, and the room to say it."""

    def __init__(self, given: str | list[str], name: str, limit: int, workers: int) -> None:
        items = (
            one_line(storable(item)) for item in ([given] if isinstance(given, str) else given)
        )
        subjects = list(dict.fromkeys(filter(None, items)))
        self._subjects = subjects[:MAX_PER_CALL]
        self._limit, self._workers = limit, workers
        self._failures: list[ExpseekError] = []
        self._notes: dict[str, list[str]] = {}
        if not subjects:
            self.fail("", InputError(f"{name} is empty"))
        if len(subjects) > MAX_PER_CALL:
            self.note("", f"Only the first {MAX_PER_CALL} of {len(subjects)} were used")

    def run(self, *tasks: Callable[[str], T]) -> list[tuple[str, T]]:
        """Each task on each subject, concurrently. Failures are noted and left out."""

        def attempt(job: tuple[str, Callable[[str], T]]) -> T | ExpseekError:
            subject, task = job
            try:
                return task(subject)
            except ExpseekError as error:
                return error

        jobs = list(product(self._subjects, tasks))
        outcomes = parallel_map(attempt, jobs, self._workers) if jobs[1:] else map(attempt, jobs)
        results = []
        for (subject, _), outcome in zip(jobs, outcomes, strict=True):
            if isinstance(outcome, ExpseekError):
                self.fail(subject, outcome)
            else:
                results.append((subject, outcome))
        return results

    def fail(self, subject: str, error: ExpseekError) -> None:
        self._failures.append(error)
        self.note(subject if isinstance(error, InputError) else "", f"Error: {error}")

    def note(self, subject: str, message: str) -> None:
        self._notes.setdefault(message, []).append(clip(subject, _SUBJECT_CHARS))

    @property
    def room(self) -> int:
        """The characters left for results, with a newline after each line."""
        return self._limit - len(self._notes_text(self._limit // 3))

    def observation(self, lines: Sequence[str], passages: list[Passage]) -> Observation:
        notes = self._notes_text(self._limit // 3 if lines else self._limit)
        artifact = Artifact(status="ok" if lines else "empty", passages=passages)
        if self._failures and not lines:
            is_outage = not all(isinstance(error, InputError) for error in self._failures)
            artifact["status"] = "outage" if is_outage else "error"
        if any(isinstance(error, DocumentsAwayError) for error in self._failures):
            artifact["status"] = "outage"
        return "\n".join(filter(None, [*lines, notes])) or "No results", artifact

    def _notes_text(self, limit: int) -> str:
        lines = [
            f"{message} ({', '.join(filter(None, subjects))})" if any(subjects) else message
            for message, subjects in self._notes.items()
        ]
        if len("\n".join(lines)) > limit:
            lines = [clip(line, limit // len(lines) - 1) for line in lines]
        return storable("\n".join(lines))
