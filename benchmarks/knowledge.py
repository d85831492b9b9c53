"""What a large knowledge base costs, on loopback models: python -m benchmarks.knowledge"""

import json
import os
import subprocess
import sys
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from expseek import Settings, create_graph
from expseek.knowledge import Experience, KnowledgeBase, Triplet
from expseek.traces import TraceStore
from tests.support.loopback import Loopback, Request
from tests.support.runs import INPUT, QUESTION, REPOSITORY, RIGHT, SEARCH, by_turn
from tests.support.scripted import Script, advice

SIZES = (0, 100, 10_000)
DIMENSIONS = 1408  # As the default embedder has.
RUNS = 5000
Figures = dict[str, float]


def respond(script: Script, request: Request) -> Any:
    if not request.path.endswith("/embeddings"):
        return script(request)
    seeds = (zlib.crc32(text.encode()) for text in request.json["input"])
    rows = (np.random.default_rng(seed).integers(-99, 100, DIMENSIONS) for seed in seeds)
    return {"data": [{"index": n, "embedding": row.tolist()} for n, row in enumerate(rows)]}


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


def clock() -> float:
    """CPU time of this process and its children, which other work on the machine hardly moves."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def seconds(work: Callable[[], object]) -> float:
    start = clock()
    work()
    return clock() - start


def command(home: Path, *arguments: object) -> float:
    line = [sys.executable, "-m", "expseek", *map(str, arguments), "--home", str(home)]
    start = clock()
    done = subprocess.run(line, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return clock() - start


def from_the_shell(home: Path, size: int) -> Figures:
    figures = {}
    if size:
        file = home.with_suffix(".json")
        file.write_text(json.dumps(entries(size)), "utf-8")
        figures["`kb import`, s"] = command(home, "kb", "import", file)
    for name, options in {
        "`ask` that retrieves nothing, s": ("--trigger", "never", "--no-briefing"),
        "`ask` with a briefing alone, s": ("--trigger", "never"),
        "`ask` with a briefing and guidance, s": ("--trigger", "always"),
    }.items():
        figures[name] = median(command(home, "ask", QUESTION, *options) for _ in range(3))
    return figures


def in_process(home: Path, script: Script) -> Figures:
    settings = Settings(home=home, trigger="always", guide_steps="process", briefing=False)
    snapshot = KnowledgeBase(settings).snapshot()
    searches = [partial(snapshot.search, f"query {n}", "process") for n in range(100)]
    first, again = (median(map(seconds, searches)) for _ in range(2))
    graph = create_graph(settings=settings)
    return {
        "Search, with the embedder's request, ms": 1000 * first,
        "Search of a query already embedded, ms": 1000 * again,
        "Guide step, ms": 1000 * median(guide_seconds(graph) for _ in range(21)),
        "Guide's prompt, characters": len(script.prompts("guide")[-1]),
    }


def guide_seconds(graph: Any) -> float:
    updates = graph.stream(INPUT, stream_mode="updates")
    ended = {node: clock() for update in updates for node in update}
    return ended["guide"] - ended["observe"]


def listing_runs(home: Path) -> str:
    traces = TraceStore(home / "traces")
    sample = traces.path(traces.run_ids()[-1]).read_bytes()
    for number in range(RUNS):
        traces.path(f"copy-{number}").write_bytes(sample)
    first, later = (command(home, "traces", "list") for _ in range(2))
    return f"`traces list` of {RUNS:,} runs: {later:.1f} s; {first:.1f} s when none is indexed"


def main() -> None:
    script = Script(agent=by_turn(SEARCH, RIGHT), guide=[advice()])
    with Loopback(partial(respond, script)) as server, TemporaryDirectory() as folder:
        os.environ |= {
            "EXPSEEK_BASE_URL": server.url,
            "EXPSEEK_MODEL": "agent",
            "EXPSEEK_GUIDE_MODEL": "guide",
            "EXPSEEK_EMBEDDING_MODEL": "random",
            "EXPSEEK_DOCS": str(REPOSITORY / "examples" / "docs"),
        }
        homes = {size: Path(folder, str(size)) for size in SIZES}
        columns = [from_the_shell(h, size) | in_process(h, script) for size, h in homes.items()]
        print("| Entries |", " | ".join(f"{size:,}" for size in SIZES), "|")
        print("|---" * (len(SIZES) + 1) + "|")
        for name in columns[-1]:
            cells = (
                f"{column[name]:,.1f}".removesuffix(".0") if name in column else ""
                for column in columns
            )
            print(f"| {name} |", " | ".join(cells), "|")
        print(f"\n{listing_runs(homes[0])}")


if __name__ == "__main__":
    main()
