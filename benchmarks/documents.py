"""`--docs` with 10,000 files against 1,000, of made-up words with a natural spread."""

import random
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from statistics import median
from tempfile import mkdtemp
from unittest.mock import patch

import numpy as np

from benchmarks.figures import Figure
from benchmarks.rig import Rig, cpu_seconds, require
from expseek import Settings
from expseek.tools import research_tools
from expseek.tools.documents import library

_chance = random.Random(0)
_WORDS = ["".join(_chance.choices("abcdefghiklmnoprstuvw", k=7)) for _ in range(50_000)]
_ZIPF = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


def documents(rig: Rig) -> Iterator[Figure]:
    few, many = rig.size((1000, 10_000), (5, 10))
    _costs(rig, 2)  # Loads what is loaded on first use.
    rounds = [[_costs(rig, few), _costs(rig, many)] for _ in range(rig.size(3, 1))]
    small, large = np.median(rounds, axis=0).tolist()
    fewer = f"{few:,} files"
    yield Figure(f"Indexing {many:,} files", large[0], "ms", small[0], fewer, at_most=12)
    yield Figure("A search", large[1], "ms", small[1], fewer, at_most=2)
    yield Figure("Opening the index again", large[2], "ms", small[2], fewer)
    yield Figure("Unchanged files that are read again", large[3], "", many, "all", at_most=0)


def _costs(rig: Rig, count: int) -> tuple[float, float, float, int]:
    folder = Path(mkdtemp(dir=rig.folder))
    queries = _write(folder, count)[:100]
    settings = Settings(docs=folder, home=rig.folder / "home")
    indexing = cpu_seconds(library.library_for(settings).has_documents)
    search, _ = research_tools(settings)
    require("0.md" in search.invoke(queries[0]), "the search missed its document")
    searching = median(cpu_seconds(search.invoke, query) for query in queries)
    with patch.object(library, "read_file", wraps=library.read_file) as reading:
        opening = cpu_seconds(library.Library(settings.docs, settings.home).has_documents)
        read_again = reading.call_count
        (folder / "0.md").write_text("Changed.", "utf-8")
        library.Library(settings.docs, settings.home).has_documents()
        require(reading.call_count > read_again, "the reading of a changed file was not counted")
    return 1000 * indexing, 1000 * searching, 1000 * opening, read_again


def _write(folder: Path, count: int) -> list[str]:
    """Returns a query for each file: the start of one of its five sentences."""
    queries = []
    for number in range(count):
        sentences = [_chance.choices(_WORDS, cum_weights=_ZIPF, k=20) for _ in range(5)]
        text = " ".join(f"{' '.join(words).capitalize()}." for words in sentences)
        (folder / f"{number}.md").write_text(text, "utf-8")
        queries.append(" ".join(sentences[2][:10]))
    return queries
