"""What the agent knows: two banks of past mistakes, experiences, skills and calibrations."""

from expseek.knowledge.base import KnowledgeBase
from expseek.knowledge.importing import ImportSummary, import_file
from expseek.knowledge.records import (
    ENTRY_KINDS,
    Calibration,
    Entry,
    EntryKind,
    Experience,
    Match,
    Skill,
    Source,
    Triplet,
)
from expseek.knowledge.snapshot import Snapshot

__all__ = [
    "ENTRY_KINDS",
    "Calibration",
    "Entry",
    "EntryKind",
    "Experience",
    "ImportSummary",
    "KnowledgeBase",
    "Match",
    "Skill",
    "Snapshot",
    "Source",
    "Triplet",
    "import_file",
]
