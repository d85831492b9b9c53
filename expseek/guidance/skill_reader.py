"""Reads a skill that has more than a briefing can hold: by section, by file, or by relevance."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated, Any, NamedTuple, TypeGuard

from langchain_core.tools import BaseTool, StructuredTool
from langgraph.prebuilt import InjectedState
from markdown_it import MarkdownIt

from expseek.errors import InputError
from expseek.knowledge import Entry, KnowledgeBase, Skill, SkillFile, Snapshot
from expseek.records import Passage, Run
from expseek.text import counted, storable
from expseek.tools.observation import Artifact, Observation
from expseek.tools.passages import best_passages
from expseek.tools.ranking import best_first, relevance

SKILL_TOOL = "read_skill"
_DESCRIPTION = (
    "Read more of the skill behind your notes. The part is a section's title, a file's path, "
    'words to look for, or "." for the contents.'
)
OPENING_CHARS = 8000
"""How much of a skill one call of the briefing reads."""
DOCUMENT = "SKILL.md"
_PROSE = (".md", ".markdown", ".txt", ".rst")
_SEARCHED_BYTES = 2_000_000
_LEAST_PASSAGE_CHARS = 100
_MOST_PASSAGES = 4


class _Block(NamedTuple):
    """The lines of a block of Markdown. Only a heading has a level and a title."""

    start: int
    end: int
    level: int = 0
    title: str = ""


def has_more(entry: Entry | None) -> TypeGuard[Skill]:
    return isinstance(entry, Skill) and (bool(entry.files) or len(entry.text) > OPENING_CHARS)


@dataclass(frozen=True)
class SkillReader:
    skill: Skill
    knowledge: Snapshot

    def contents(self) -> str:
        files = [f"{file.path} ({counted(file.size, 'byte')})" for file in self.skill.files]
        sections = [title for title, _ in _sections(self.skill.body)]
        return "\n".join(["Files:", DOCUMENT, *files, f"Sections of {DOCUMENT}:", *sections])

    def part(self, name: str) -> str | None:
        """The file of that path, or else the sections of that title."""
        path, title = name.strip().removeprefix("./"), name.strip("# ").casefold()
        for file in self.skill.files:
            if file.path == path:
                return self._text(file)
        if path == DOCUMENT:
            return self.skill.body
        sections = _sections(self.skill.body)
        return "\n\n".join(text for each, text in sections if each.casefold() == title) or None

    def bearing_on(self, goal: str, limit: int) -> str:
        """The paragraphs that best match the goal, word for word, in about `limit` characters."""
        paragraphs = [
            (f"[{path}] {title}".strip(), paragraph)
            for path, text in self._documents()
            for title, paragraph in _paragraphs(text)
        ]
        scores = relevance([f"{place}\n{paragraph}" for place, paragraph in paragraphs], goal)
        shown = []
        for position in best_first(scores)[:_MOST_PASSAGES]:
            place, paragraph = paragraphs[position]
            if scores[position] and (room := limit - len(place)) >= _LEAST_PASSAGE_CHARS:
                shown.append("\n".join([place, *best_passages(paragraph, goal, room)]))
                limit -= len(shown[-1])
        return "\n\n".join(shown)

    def _documents(self) -> Iterator[tuple[str, str]]:
        yield DOCUMENT, self.skill.body
        room = _SEARCHED_BYTES
        for file in sorted(self.skill.files, key=lambda file: file.size):
            if PurePosixPath(file.path).suffix.lower() in _PROSE and file.size <= room:
                room -= file.size
                yield file.path, self.knowledge.read_file(file).decode(errors="replace")

    def _text(self, file: SkillFile) -> str:
        data = self.knowledge.read_file(file)
        if b"\0" in data:
            raise InputError(f"{file.path} is not text")
        return data.decode(errors="replace")


def reader_for(run: Run, knowledge: KnowledgeBase) -> SkillReader | None:
    """None unless the run's briefing used a skill that has more to read."""
    if run["briefing"] and (used := run["briefing"]["used"]):
        with suppress(InputError):  # The run was begun in another home.
            snapshot = knowledge.snapshot(run["revision"])
            for entry in snapshot.get_many(used).values():
                if has_more(entry):
                    return SkillReader(entry, snapshot)
    return None


def skill_tool(knowledge: KnowledgeBase, limit: int) -> BaseTool:
    def read_skill(
        part: str, run: Annotated[Any, InjectedState("run")], page: int = 1
    ) -> Observation:
        try:
            return _read(reader_for(run, knowledge), part, page, limit)
        except InputError as error:
            return f"Error: {error}", Artifact(status="error", passages=[])

    return StructuredTool.from_function(
        read_skill,
        name=SKILL_TOOL,
        description=_DESCRIPTION,
        response_format="content_and_artifact",
    )


def _read(reader: SkillReader | None, part: str, page: int, limit: int) -> Observation:
    if reader is None:
        raise InputError("this task has no skill to read")
    wants_contents = not part.strip(". ")
    text = reader.contents() if wants_contents else reader.part(part)
    if text is None and not (text := reader.bearing_on(part, limit - limit // 10)):
        raise InputError('nothing in the skill matches that; the part "." lists its contents')
    pages = math.ceil(len(text) / limit) or 1
    if not 1 <= page <= pages:
        raise InputError(f"the pages of that part are 1 to {pages}")
    shown = storable(text[(page - 1) * limit : page * limit])
    is_source = not wants_contents and reader.skill.origin != "learned"  # A model wrote those.
    passages = [Passage(source=f"skill {reader.skill.name}", text=shown)] * is_source
    footer = f"\n(Page {page} of {pages})" * (pages > 1)
    return shown + footer, Artifact(status="ok", passages=passages)


def _blocks(text: str) -> Iterator[_Block]:
    tokens = MarkdownIt().disable("inline").parse(text)
    for place, token in enumerate(tokens):
        if token.map and token.level == 0:
            start, end = token.map
            if token.type == "heading_open":
                yield _Block(start, end, int(token.tag[1]), tokens[place + 1].content)
            else:
                yield _Block(start, end)


def _sections(text: str) -> list[tuple[str, str]]:
    """Each heading's title, and all that stands under it."""
    lines, found = text.split("\n"), []
    headings = [block for block in _blocks(text) if block.level]
    for place, (start, _, level, title) in enumerate(headings):
        later = (headings[each] for each in range(place + 1, len(headings)))
        end = next((each.start for each in later if each.level <= level), len(lines))
        found.append((title, "\n".join(lines[start:end]).strip()))
    return found


def _paragraphs(text: str) -> Iterator[tuple[str, str]]:
    """Each paragraph, list or block of code, with the title above it."""
    lines, above = text.split("\n"), ""
    for start, end, level, title in _blocks(text):
        if level:
            above = title
        else:
            yield above, "\n".join(lines[start:end])
