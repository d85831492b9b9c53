"""Converts a Llama-like safetensors checkpoint to GGUF, without torch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  Teaches numpy the bfloat16 that most checkpoints use.
import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track
from safetensors import safe_open

from expseek.errors import InputError

Weights = NDArray[np.float32]
Config = dict[str, Any]

# Below this size four bits a weight ruin a model, and eight are fast enough.
_SMALL_CHECKPOINT_BYTES = 2_000_000_000
_ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "smollm3": gguf.MODEL_ARCH.SMOLLM3}
_PRE_TOKENIZERS = {("Digits", "ByteLevel"): "smollm", ("Split", "ByteLevel"): "llama-bpe"}


def check_convertible(config: Config, name: str) -> None:
    scaling = (config.get("rope_scaling") or {}).get("rope_type", "default")
    if config.get("model_type") not in _ARCHITECTURES or scaling not in ("default", "llama3"):
        raise InputError(f"{name} is not a plain Llama or SmolLM model: name a GGUF build of it")


def convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    shards = sorted(folder.glob("*.safetensors"))
    small = sum(shard.stat().st_size for shard in shards) < _SMALL_CHECKPOINT_BYTES
    architecture = gguf.MODEL_ARCH_NAMES[_ARCHITECTURES[config["model_type"]]]
    writer = gguf.GGUFWriter(target, architecture, use_temp_file=True)
    _describe_model(writer, config)
    _describe_tokenizer(writer, folder, config["vocab_size"])
    for name, weights in _tensors(shards, config):
        kind = gguf.GGMLQuantizationType.Q4_0
        if weights.ndim == 1 or weights.shape[-1] % 32:
            kind = gguf.GGMLQuantizationType.F32
        elif small or name in ("token_embd.weight", "output.weight"):
            kind = gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(name, gguf.quants.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _head_size(config: Config) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _rope_base(config: Config) -> float:
    return float(config.get("rope_parameters", config).get("rope_theta", 10_000))


def _describe_model(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config.get("num_key_value_heads") or config["num_attention_heads"])
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base(_rope_base(config))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _describe_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    stages = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    pre_tokenizer = _PRE_TOKENIZERS.get(tuple(stage["type"] for stage in stages))
    if pre_tokenizer is None:
        raise InputError("only SmolLM and Llama 3 tokenizers are converted: name a GGUF build")
    tokens = {index: (f"[PAD{index}]", gguf.TokenType.UNUSED) for index in range(size)}
    for text, index in tokenizer["model"]["vocab"].items():
        tokens[index] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list([text for text, _ in tokens.values()])
    writer.add_token_types([kind for _, kind in tokens.values()])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _tensors(shards: list[Path], config: Config) -> Iterator[tuple[str, Weights]]:
    names = gguf.get_tensor_name_map(
        _ARCHITECTURES[config["model_type"]], config["num_hidden_layers"]
    )
    files: list[Any] = [safe_open(shard, "numpy") for shard in shards]
    keys = [(file, key) for file in files for key in file.keys() if "rotary_emb" not in key]  # noqa: SIM118
    for file, key in track(keys, "Converting to GGUF (once)", console=Console(stderr=True)):
        name = names.get_name(key, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise InputError(f"the tensor {key} is not part of a Llama model: name a GGUF build")
        weights = file.get_tensor(key).astype(np.float32)
        if ".attn_q." in name or ".attn_k." in name:
            weights = _interleave_halves(weights, _head_size(config))
        yield name, weights
    if (config.get("rope_scaling") or {}).get("rope_type") == "llama3":
        yield "rope_freqs.weight", _llama3_rope_factors(config)


def _interleave_halves(weights: Weights, head_size: int) -> Weights:
    """Transformers rotates a head's two halves together; llama.cpp rotates adjacent pairs."""
    halves = weights.reshape(-1, 2, head_size // 2, *weights.shape[1:])
    return halves.swapaxes(1, 2).reshape(weights.shape)


def _llama3_rope_factors(config: Config) -> Weights:
    """How much each rotary frequency is slowed: not at all if fast, fully if slow."""
    scaling, size = config["rope_scaling"], _head_size(config)
    frequencies = _rope_base(config) ** (-np.arange(0, size, 2) / size)
    turns = scaling["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    limits = [scaling["low_freq_factor"], scaling["high_freq_factor"]]
    return np.asarray(1 / np.interp(turns, limits, [1 / scaling["factor"], 1]), np.float32)
