"""Runs llama.cpp inside this process, on loopback and behind a random key."""

import importlib
import os
import secrets
import threading
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import httpx2
from pydantic import SecretStr

from expseek.errors import InputError
from expseek.models.prefix_cache import PrefixCache, prefix_folder
from expseek.models.weights import gguf_file

_SILENT = -1
# OpenMP's threads spin 300,000 times at each barrier, on a core that the awaited thread may need.
_SPINS_BEFORE_SLEEP = "1000"


@dataclass(frozen=True)
class EmbeddedServer:
    url: str
    key: SecretStr
    prefixes: PrefixCache
    server: object


_running: dict[tuple[Path, int], EmbeddedServer] = {}
_lock = threading.Lock()


def embedded_server(name: str, context_tokens: int, option: str) -> EmbeddedServer:
    """One server for each model, however many roles and graphs use it."""
    with _lock:
        file = gguf_file(name, option)
        if (file, context_tokens) not in _running:
            _running[file, context_tokens] = _start(file, context_tokens, option)
        return _running[file, context_tokens]


def _start(file: Path, context_tokens: int, option: str) -> EmbeddedServer:
    xllamacpp = _load_llama_cpp()
    key = secrets.token_urlsafe()
    params = xllamacpp.CommonParams()
    params.model.path = str(file)
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]
    params.n_ctx = context_tokens
    params.cache_ram_mib = 2048
    if folder := prefix_folder():
        params.slot_save_path = f"{folder}{os.sep}"
    params.enable_reasoning = 0
    params.default_template_kwargs = {"enable_thinking": "false"}
    params.ui = params.endpoint_slots = params.warmup = params.fit_params = False
    if hasattr(os, "sched_getaffinity"):  # llama.cpp counts cores that it may not be given.
        usable = len(os.sched_getaffinity(0))
        if usable < (os.cpu_count() or 0):
            params.cpuparams.n_threads = params.cpuparams_batch.n_threads = usable
    if all(device["name"] == "CPU" for device in xllamacpp.get_device_info()):
        # On a CPU, flash attention writes a third slower and reads little faster.
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    params.verbosity = _SILENT
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        raise InputError(f"{option}: llama.cpp could not load {file}") from error
    address, headers = server.listening_address, {"Authorization": f"Bearer {key}"}
    client = httpx2.Client(base_url=address, headers=headers, timeout=None, trust_env=False)
    weights = file.stat()
    identity = [file.resolve(), weights.st_size, weights.st_mtime_ns, xllamacpp.__version__]
    prefixes = PrefixCache(client, folder, str(identity))
    return EmbeddedServer(f"{address}/v1", SecretStr(key), prefixes, server)


def _load_llama_cpp() -> ModuleType:
    """OpenMP reads its variables once, as it is loaded, so no other program inherits ours."""
    if os.environ.keys() & {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"}:
        return importlib.import_module("xllamacpp")
    os.environ["GOMP_SPINCOUNT"] = _SPINS_BEFORE_SLEEP
    try:
        return importlib.import_module("xllamacpp")
    finally:
        del os.environ["GOMP_SPINCOUNT"]
