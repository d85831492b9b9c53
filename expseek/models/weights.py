"""Finds the GGUF file that a `local:` name stands for, downloading and converting it once."""

import hashlib
import json
import re
from pathlib import Path

from filelock import FileLock
from huggingface_hub import hf_hub_download, list_repo_files, snapshot_download
from huggingface_hub.errors import HFValidationError
from platformdirs import user_cache_path

from expseek.errors import InputError, ServiceError
from expseek.models.convert import check_convertible, convert
from expseek.text import clip, one_line

_PREFERRED_QUANTISATIONS = ("q4_k_m", "q4_0", "q5_k_m", "q8_0", "")
_SHARD = re.compile(r"-\d{5}-of-\d{5}\.gguf$")
_CHECKPOINT_FILES = ["*.json", "model*.safetensors", "merges.txt", "*.jinja"]


def gguf_file(name: str, option: str) -> Path:
    """`name` is a GGUF file, a checkpoint folder, or a hub repository with an optional :QUANT."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if (path / "config.json").is_file():
        check_convertible(json.loads((path / "config.json").read_bytes()), name)
        stamps = sorted((file.name, file.stat().st_mtime_ns) for file in path.iterdir())
        return _converted(path, _cached(f"{path.resolve()}{stamps}", ".gguf"))
    if path.exists() or path.suffix.lower() == ".gguf":
        raise InputError(f"{option}: {name} is neither a GGUF file nor a checkpoint folder")
    return _from_hub(name, option)


def _from_hub(name: str, option: str) -> Path:
    """Remembers where the file is, so that later starts need no network."""
    pointer = _cached(name, ".path")
    if pointer.exists() and (known := Path(pointer.read_text("utf-8"))).is_file():
        return known
    try:
        file = _download(name, option)
    except HFValidationError:
        raise InputError(f"{option}: {name!r} is neither a file nor a hub repository") from None
    except InputError:
        raise
    except Exception as error:  # The hub client lets its HTTP library's errors through.
        raise ServiceError(
            f"could not get {name} ({clip(one_line(str(error)), 100)}). Choose another model with "
            f"{option}, such as {option} local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
        ) from error
    pointer.write_text(str(file), "utf-8")
    return file


def _download(name: str, option: str) -> Path:
    repository, _, wanted = name.partition(":")
    files = sorted(list_repo_files(repository))
    builds = [file for file in files if file.endswith(".gguf") and "mmproj" not in file]
    for quantisation in [wanted.lower()] if wanted else _PREFERRED_QUANTISATIONS:
        if first := next((file for file in builds if quantisation in file.lower()), None):
            parts = [file for file in builds if _SHARD.sub("", file) == _SHARD.sub("", first)]
            return Path(snapshot_download(repository, allow_patterns=parts)) / first
    if wanted or not any(file.endswith(".safetensors") for file in files):
        raise InputError(f"{option}: {repository} has no {wanted or 'GGUF or safetensors'} weights")
    config = Path(hf_hub_download(repository, "config.json"))
    check_convertible(json.loads(config.read_bytes()), repository)
    folder = snapshot_download(repository, allow_patterns=_CHECKPOINT_FILES)
    return _converted(Path(folder), _cached(name, ".gguf"))


def _converted(folder: Path, target: Path) -> Path:
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            partial = target.with_suffix(".partial")
            convert(folder, partial)
            partial.replace(target)
    return target


def _cached(key: str, suffix: str) -> Path:
    folder = user_cache_path("expseek", appauthor=False) / "models"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}{suffix}"
