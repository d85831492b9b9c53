"""Embeds in this process, with ONNX models through fastembed."""

import threading
from functools import cache
from pathlib import Path

import numpy as np
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.utils.tqdm import disable_progress_bars
from loguru import logger
from platformdirs import user_cache_path

from expseek.errors import ServiceError
from expseek.knowledge.embedder import OPTION, Matrix
from expseek.knowledge.scripts import embed_any_script
from expseek.settings import DEFAULT_EMBEDDER, LOCAL
from expseek.text import clip, one_line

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


def embed_locally(name: str, texts: list[str]) -> Matrix:
    with _loading:
        model = _load(name)

    def embed(batch: list[str]) -> Matrix:
        return np.array(list(model.embed(batch, batch_size=16)), dtype=np.float32)

    return embed_any_script(texts, embed, _MINILM_DIMENSIONS) if name == _MINILM else embed(texts)


@cache
def _load(name: str) -> TextEmbedding:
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
    logger.disable("fastembed")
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
    cached = [try_to_load_from_cache(_MINILM, file) for file in _MINILM_FILES]
    paths = [path for path in cached if isinstance(path, str)]
    if len(paths) < len(_MINILM_FILES):
        with disable_progress_bars():
            paths = [hf_hub_download(_MINILM, file) for file in _MINILM_FILES]
    return str(Path(paths[0]).parent)
