"""CPU time with a large knowledge base against a small one. Vectors are random."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.figures import Figure, side_by_side
from benchmarks.rig import Rig, cpu_clock, cpu_seconds
from expseek import Settings, create_graph
from expseek.knowledge import Experience, KnowledgeBase, Triplet
from tests.support.runs import INPUT, QUESTION


def knowledge(rig: Rig) -> Iterator[Figure]:
    rig.point_at()
    few, many = rig.size((100, 10_000), (2, 4))
    for measure, unit in ((from_the_shell, "s"), (in_process, "ms")):
        small, large = (measure(rig, rig.folder / str(size), size) for size in (few, many))
        yield from side_by_side(large, f"{many:,} entries", small, f"{few} entries", unit)


def entries(size: int) -> list[dict[str, Any]]:
    """Half process triplets, two to a topic, and half experiences."""
    words = "Compare the date in the snippet with the one in the page before you answer. "
    return [
        entry.model_dump()
        for n in range(size // 2)
        for entry in (
            Triplet(
                kind="process",
                topic=f"Topic {n // 2}",
                behaviour=words,
                mistake=f"{words}{n}",
                guidance=words * 2,
            ),
            Experience(condition=f"In case {n}", action=words * 2),
        )
    ]


def from_the_shell(rig: Rig, home: Path, size: int) -> dict[str, float]:
    (file := home.with_suffix(".json")).write_text(json.dumps(entries(size)), "utf-8")
    lines = {
        "`kb import`": ("kb", "import", file),
        "`kb list`": ("kb", "list"),
        "`kb search`": ("kb", "search", "the date in the snippet"),
        "`kb log`": ("kb", "log"),
        "`kb diff`": ("kb", "diff", 0, 1),
        "`kb export`": ("kb", "export", home / "pack"),
        "`ask` with a briefing and guidance": ("ask", QUESTION, "--band", "process=0:0"),
    }
    return {name: rig.command(*line, "--home", home) for name, line in lines.items()}


def in_process(rig: Rig, home: Path, _: int) -> dict[str, float]:
    settings = Settings(home=home, guide_steps="process", briefing=False)
    settings = settings.changed(trigger="always", band={})
    snapshot, rounds = KnowledgeBase(settings).snapshot(), range(rig.size(21, 1))
    first, again = (
        median(cpu_seconds(snapshot.search, f"query {n}", "process") for n in rounds)
        for _ in range(2)
    )
    graph = create_graph(settings=settings)
    return {
        "Search, with the embedder's request": 1000 * first,
        "Search of a query already embedded": 1000 * again,
        "Guide step": 1000 * median(guide_seconds(graph) for _ in rounds),
    }


def guide_seconds(graph: Any) -> float:
    updates = graph.stream(INPUT, stream_mode="updates")
    ended = {node: cpu_clock() for update in updates for node in update}
    return ended["guide"] - ended["observe"]
