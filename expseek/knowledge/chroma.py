"""The four Chroma collections in one folder."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from expseek.errors import StoreError
from expseek.knowledge.embedder import Matrix
from expseek.knowledge.records import Entry
from expseek.text import clip, one_line

if TYPE_CHECKING:
    from chromadb import Collection

NAMES = {
    "process": "process_bank",
    "answer": "answer_bank",
    "experience": "experiences",
    "skill": "skills",
}
COSINE: Any = {"hnsw": {"space": "cosine"}}


class ReplicaError(StoreError):
    """Chroma failed in this folder. Rebuilding it may help."""


class Collections:
    """Open until `resources` closes."""

    def __init__(self, folder: Path, resources: ExitStack) -> None:
        from chromadb.api.client import Client  # Takes a second to import.
        from chromadb.config import Settings

        self._folder = folder
        settings = Settings(
            _env_file=None,  # type: ignore[call-arg]
            is_persistent=True,
            persist_directory=str(folder),
            anonymized_telemetry=False,
            chroma_api_impl="chromadb.api.rust.RustBindingsAPI",
        )
        with self._failures():
            client = Client(settings=settings)
            resources.callback(client.close)
            self._batch = client.get_max_batch_size()
            self._collections = {
                kind: client.get_or_create_collection(
                    name, configuration=COSINE, embedding_function=None
                )
                for kind, name in NAMES.items()
            }

    def add(self, entries: Sequence[Entry], vectors: Matrix) -> None:
        with self._failures():
            for collection, rows in self._batches(entries):
                collection.add(
                    ids=[entries[row].id for row in rows],
                    embeddings=vectors[rows],
                    documents=[entries[row].text for row in rows],
                )

    def delete(self, entries: Sequence[Entry]) -> None:
        with self._failures():
            for collection, rows in self._batches(entries):
                collection.delete(ids=[entries[row].id for row in rows])

    def nearest(self, kind: str, vector: Matrix, limit: int) -> dict[str, float]:
        """Cosines by id."""
        with self._failures():
            found = self._collections[kind].query(vector, n_results=limit, include=["distances"])
        distances = found["distances"] or [[]]
        return {id: 1 - far for id, far in zip(found["ids"][0], distances[0], strict=True)}

    def load(self, probe: Matrix) -> None:
        """Chroma loads an index, and touches its files, at the first query. This gets that done."""
        for kind in self._collections:
            self.nearest(kind, probe, 1)

    def _batches(self, entries: Sequence[Entry]) -> Iterator[tuple["Collection", list[int]]]:
        for kind, collection in self._collections.items():
            rows = [row for row, entry in enumerate(entries) if entry.kind == kind]
            for start in range(0, len(rows), self._batch):
                yield collection, rows[start : start + self._batch]

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # Chroma's Rust panics do not derive from Exception.
            raise ReplicaError(
                f"cannot use the search index {self._folder} ({clip(one_line(str(error)), 160)}): "
                "check the disk's free space and the folder's permissions"
            ) from error
