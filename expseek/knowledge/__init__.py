"""What the agent knows: two banks of past mistakes, experiences, skills and calibrations."""

from expseek.knowledge.base import Draft, KnowledgeBase
from expseek.knowledge.changes import Change, Proposal
from expseek.knowledge.diff import describe
from expseek.knowledge.exchange import ImportSummary, export_pack, import_file
from expseek.knowledge.records import (
    ENTRY_KINDS,
    Calibration,
    Entry,
    EntryKind,
    Experience,
    Match,
    Record,
    Skill,
    SkillFile,
    Source,
    Triplet,
)
from expseek.knowledge.snapshot import Snapshot

__all__ = [
    "ENTRY_KINDS",
    "Calibration",
    "Change",
    "Draft",
    "Entry",
    "EntryKind",
    "Experience",
    "ImportSummary",
    "KnowledgeBase",
    "Match",
    "Proposal",
    "Record",
    "Skill",
    "SkillFile",
    "Snapshot",
    "Source",
    "Triplet",
    "describe",
    "export_pack",
    "import_file",
]
