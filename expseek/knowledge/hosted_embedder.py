"""Embeds through an OpenAI-compatible endpoint."""

from functools import lru_cache

import numpy as np
import openai
from pydantic import BaseModel, FiniteFloat, ValidationError

from expseek.errors import ServiceError
from expseek.knowledge.embedder import OPTION, Embedder, Matrix
from expseek.text import clip, one_line

_BATCH = 32
_RETRIES = 2
_MOST_CHARACTERS = 4000  # Within the usual 8,192 tokens in any script.
_URL_OPTION = "--embedding-base-url"
_KEY_VARIABLE = "EXPSEEK_EMBEDDING_API_KEY"


class _Embedding(BaseModel):
    index: int = 0
    embedding: list[FiniteFloat]


class _Reply(BaseModel):
    data: list[_Embedding]


def embed_remotely(embedder: Embedder, texts: list[str]) -> Matrix:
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
def _client(embedder: Embedder) -> openai.OpenAI:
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
