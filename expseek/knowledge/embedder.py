"""Turns texts into vectors: in this process through fastembed, or on an OpenAI-style endpoint."""

import hashlib
import re
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path
from pydantic import BaseModel, FiniteFloat, SecretStr, ValidationError

from expseek.errors import ServiceError
from expseek.knowledge.records import digest
from expseek.settings import DEFAULT_EMBEDDER, LOCAL, Settings
from expseek.text import clip, one_line, terms

if TYPE_CHECKING:
    import openai
    from fastembed import TextEmbedding

Matrix = NDArray[np.float32]
OPTION = "--embedding-model"

# Raise this whenever the same model would give a text another vector, so that stores re-embed.
RECIPE = 1

_MINILM = DEFAULT_EMBEDDER.removeprefix(LOCAL)
_MINILM_DIMENSIONS = 384
_MINILM_FILES = (
    "config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "onnx/model.onnx",
)
_loading = threading.Lock()

_HASHED_DIMENSIONS = 1024
_NOT_LATIN = re.compile(r"[^\W\d_A-Za-z\u00aa-\u02ff\u1e00-\u1eff]")

_BATCH = 32
_RETRIES = 2
_MOST_CHARACTERS = 4000  # Within the usual 8,192 tokens in any script.
_URL_OPTION = "--embedding-base-url"
_KEY_VARIABLE = "EXPSEEK_EMBEDDING_API_KEY"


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
            return unit_rows(_embed_locally(self.model.removeprefix(LOCAL), texts))
        return unit_rows(_embed_remotely(self, texts))


def unit_rows(rows: Matrix) -> Matrix:
    return np.asarray(rows / np.linalg.norm(rows, axis=-1, keepdims=True), dtype=np.float32)


def _embed_locally(name: str, texts: list[str]) -> Matrix:
    with _loading:
        model = _load(name)

    def embed(batch: list[str]) -> Matrix:
        return np.array(list(model.embed(batch, batch_size=16)), dtype=np.float32)

    return _embed_any_script(texts, embed) if name == _MINILM else embed(texts)


@cache
def _load(name: str) -> "TextEmbedding":
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    known = {model["model"].lower() for model in TextEmbedding.list_supported_models()}
    if name.lower() not in known:
        if name != _MINILM:
            raise ServiceError(
                f"{OPTION}: fastembed has no model named {name!r}. Name one that it lists, "
                f"or {DEFAULT_EMBEDDER}"
            )
        TextEmbedding.add_custom_model(
            name, PoolingType.MEAN, True, ModelSource(hf=name), _MINILM_DIMENSIONS
        )
    cache_folder = user_cache_path("expseek", appauthor=False) / "embedders"
    try:
        downloaded = _minilm_folder() if name == _MINILM else None
        return TextEmbedding(name, str(cache_folder), specific_model_path=downloaded)
    except Exception as error:  # The hub client, tokenizers and onnxruntime share no base error.
        raise ServiceError(
            f"could not load the embedder {name} ({clip(one_line(str(error)), 160)}). Its first "
            f"use downloads it: check the connection, or choose another with {OPTION}"
        ) from error


def _minilm_folder() -> str:
    """Fetched here because fastembed's own download draws bars, and sleeps 39 s when offline."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils.tqdm import disable_progress_bars

    cached = [try_to_load_from_cache(_MINILM, file) for file in _MINILM_FILES]
    paths = [path for path in cached if isinstance(path, str)]
    if len(paths) < len(_MINILM_FILES):
        with disable_progress_bars():
            paths = [hf_hub_download(_MINILM, file) for file in _MINILM_FILES]
    return str(Path(paths[0]).parent)


def _embed_any_script(texts: list[str], embed: Callable[[list[str]], Matrix]) -> Matrix:
    """MiniLM reads only Latin script, and all Chinese looks alike to it.

    So it gets only what it can read, the rest becomes a hashed bag of terms, and the two halves are
    weighted by their shares of the text. Cosines between texts in Latin script stay its own.
    """
    rows = np.zeros((len(texts), _MINILM_DIMENSIONS + _HASHED_DIMENSIONS), dtype=np.float32)
    weights: dict[int, float] = {}
    readable: list[str] = []
    for row, text in enumerate(texts):
        found = terms(text)
        foreign = [term for term in found if _NOT_LATIN.search(term)]
        share = len(foreign) / max(len(found), 1)
        if foreign:
            rows[row, _MINILM_DIMENSIONS:] = np.sqrt(share) * _hashed(foreign)
            text = " ".join(term for term in found if not _NOT_LATIN.search(term))
        if share < 1:
            weights[row] = np.sqrt(1 - share)
            readable.append(text)
    for (row, weight), vector in zip(weights.items(), embed(readable), strict=True):
        rows[row, :_MINILM_DIMENSIONS] = weight * vector
    return rows


def _hashed(found: list[str]) -> Matrix:
    """Each term adds its own pseudo-random signs, so no two terms wholly collide or cancel."""
    counts = Counter(found)
    hashes = (hashlib.shake_128(term.encode()).digest(_HASHED_DIMENSIONS // 8) for term in counts)
    bits = np.unpackbits(np.frombuffer(b"".join(hashes), dtype=np.uint8))
    signs = bits.reshape(len(counts), -1).astype(np.float32) * 2 - 1
    return unit_rows((1 + np.log(list(counts.values()), dtype=np.float32)) @ signs)


class _Embedding(BaseModel):
    index: int = 0
    embedding: list[FiniteFloat]


class _Reply(BaseModel):
    data: list[_Embedding]


def _embed_remotely(embedder: Embedder, texts: list[str]) -> Matrix:
    rows: list[list[float]] = []
    for start in range(0, len(texts), _BATCH):
        batch = [text[:_MOST_CHARACTERS] or " " for text in texts[start : start + _BATCH]]
        reply = _request(embedder, batch)
        if len(reply.data) != len(batch):
            raise _unusable(embedder)
        rows += [item.embedding for item in sorted(reply.data, key=lambda item: item.index)]
    if not all(len(row) == len(rows[0]) and any(row) for row in rows):
        raise _unusable(embedder)
    return np.array(rows, dtype=np.float32)


@lru_cache(maxsize=8)
def _client(embedder: Embedder) -> "openai.OpenAI":
    import openai

    if not (embedder.url or embedder.key):
        raise ServiceError(
            f"{OPTION} {embedder.model} needs an endpoint: set {_URL_OPTION} or {_KEY_VARIABLE}, "
            "or name a local: model"
        )
    # Given no key, the SDK would send OPENAI_API_KEY to whatever address this is.
    key = embedder.key.get_secret_value() if embedder.key else "none"
    if not (key.isascii() and key.isprintable()):
        raise ServiceError(f"the embedder's key has a stray character: check {_KEY_VARIABLE}")
    return openai.OpenAI(
        base_url=embedder.url, api_key=key, timeout=embedder.timeout, max_retries=_RETRIES
    )


def _request(embedder: Embedder, texts: list[str]) -> _Reply:
    import openai

    name = f"the embedder {embedder.model}"
    try:
        response = _client(embedder).embeddings.with_raw_response.create(
            model=embedder.model, input=texts, encoding_format="float"
        )
        return _Reply.model_validate_json(response.content)
    except ValidationError:
        raise _unusable(embedder) from None
    except openai.APITimeoutError:
        raise ServiceError(
            f"{name} gave no reply in {embedder.timeout:g} s: check {_URL_OPTION}, "
            "or raise --timeout"
        ) from None
    except openai.APIConnectionError:
        raise ServiceError(f"could not reach {name}: check {_URL_OPTION}") from None
    except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
        raise ServiceError(
            f"{name} refused the key (HTTP {error.status_code}): check {_KEY_VARIABLE}"
        ) from None
    except openai.APIStatusError as error:
        detail = error.response.text
        if embedder.key:
            detail = detail.replace(embedder.key.get_secret_value(), "[key]")
        raise ServiceError(
            f"{name} failed (HTTP {error.status_code}: {clip(one_line(detail), 160)}): "
            f"check {OPTION} and {_URL_OPTION}"
        ) from None


def _unusable(embedder: Embedder) -> ServiceError:
    return ServiceError(
        f"the embedder {embedder.model} did not reply with one usable vector for each text: "
        f"check {OPTION} and {_URL_OPTION}"
    )
