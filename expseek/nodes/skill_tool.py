"""The tool with which the agent reads on in the skill of its briefing."""

import math
from contextlib import suppress
from typing import Annotated, Any

from langchain_core.tools import BaseTool, StructuredTool
from langgraph.prebuilt import InjectedState

from expseek.errors import InputError
from expseek.guidance.skill_reader import SkillReader, has_more
from expseek.knowledge import KnowledgeBase
from expseek.records import Passage, Run
from expseek.text import storable
from expseek.tools.observation import Artifact, Observation

NAME = "read_skill"
_DESCRIPTION = (
    "Read more of the skill behind your notes. The part is a section's title, a file's path, "
    'words to look for, or "." for the contents.'
)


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
        read_skill, name=NAME, description=_DESCRIPTION, response_format="content_and_artifact"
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
