"""The embedding model that the settings name."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import SecretStr

from expseek.knowledge.records import digest
from expseek.settings import LOCAL, Settings

Matrix = NDArray[np.float32]
OPTION = "--embedding-model"

# Raise this whenever the same model would give a text another vector, so that stores re-embed.
RECIPE = 1


@dataclass(frozen=True)
class Embedder:
    model: str
    url: str | None = None
    key: SecretStr | None = None
    timeout: float | None = None

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        if settings.embedding_model.startswith(LOCAL):
            return cls(settings.embedding_model)
        return cls(settings.embedding_model, *settings.endpoint("embedding"), settings.timeout)

    @property
    def identity(self) -> str:
        """Vectors can be compared only if their embedders have the same identity."""
        return digest(self.model, self.url, RECIPE)

    def embed(self, texts: list[str]) -> Matrix:
        """Rows of unit length. The libraries load on first use: each takes most of a second."""
        if self.model.startswith(LOCAL):
            from expseek.knowledge.local_embedder import embed_locally

            return unit_rows(embed_locally(self.model.removeprefix(LOCAL), texts))
        from expseek.knowledge.hosted_embedder import embed_remotely

        return unit_rows(embed_remotely(self, texts))


def unit_rows(rows: Matrix) -> Matrix:
    return np.asarray(rows / np.linalg.norm(rows, axis=-1, keepdims=True), dtype=np.float32)
