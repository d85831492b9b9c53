"""Keeps on disk what llama.cpp computed for a prompt's fixed opening, for the next process."""

import hashlib
import logging
import os
import secrets
import threading
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import httpx2
from langchain_core.messages import BaseMessage, convert_to_openai_messages
from platformdirs import user_cache_path

from expseek import private

_log = logging.getLogger(__name__)

_MOST_BYTES = 1024**3


def prefix_folder() -> Path | None:
    """None if it cannot be made, which costs only time."""
    folder = user_cache_path("expseek", appauthor=False) / "prefixes"
    try:
        private.make_folder(folder)
    except OSError:
        return None
    return folder


class PrefixCache:
    """A file is named by what it was computed from, and then by the checksum of its content."""

    def __init__(self, server: httpx2.Client, folder: Path | None, model_identity: str) -> None:
        self._server = server
        self._folder = folder
        self._model_identity = model_identity
        self._known: set[str] = set()
        self._turn = threading.Lock()

    @contextmanager
    def starting_with(self, prefix: Sequence[BaseMessage]) -> Iterator[None]:
        """Wraps one request. `prefix` is written to disk, so it must hold nothing of the user's.

        The server takes one request at a time, and none may come between reading and saving.
        """
        turns = convert_to_openai_messages(prefix)
        with self._turn:
            if turns and self._folder and str(turns) not in self._known:
                self._known.add(str(turns))  # From here on, the server has it in memory.
                try:
                    self._load(self._tokens(turns), self._folder)
                except (OSError, httpx2.HTTPError) as error:
                    _log.debug("the prefix cache was not used: %s", error)
            yield

    def _tokens(self, turns: list[dict[str, Any]]) -> list[int]:
        """Those that any question would follow, in the model's chat template as of today."""

        def followed_by(question: str) -> list[int]:
            messages = [*turns, {"role": "user", "content": question}]
            prompt = self._post("/apply-template", messages=messages)["prompt"]
            return list(self._post("/tokenize", content=prompt, add_special=True)["tokens"])

        pairs = zip(followed_by("A"), followed_by("B"), strict=False)
        return [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]

    def _load(self, tokens: list[int], folder: Path) -> None:
        key = hashlib.sha256(f"{self._model_identity}{tokens}".encode()).hexdigest()[:32]
        for file in folder.glob(f"{key}-*"):
            if file.name == f"{key}-{_checksum(file)}" and self._restore(file, tokens):
                return
            file.unlink(missing_ok=True)
        self._read(tokens)
        self._save(tokens, folder, key)
        _drop_least_used(folder)

    def _restore(self, file: Path, tokens: list[int]) -> bool:
        # An unlike prompt makes the server put aside its conversation, which restoring would lose.
        self._read(tokens[:1])
        try:
            self._post("/slots/0?action=restore", filename=file.name)
        except httpx2.HTTPStatusError:
            return False
        os.utime(file)
        return True

    def _save(self, tokens: list[int], folder: Path, key: str) -> None:
        partial = folder / f"{secrets.token_hex(16)}.partial"
        try:
            private.make_file(partial)
            saved = self._post("/slots/0?action=save", filename=partial.name)
            # A caller's own client can reach the server without waiting for its turn.
            if saved["n_saved"] == len(tokens) and _lists_tokens(partial, tokens):
                partial.replace(folder / f"{key}-{_checksum(partial)}")
        finally:
            partial.unlink(missing_ok=True)

    def _read(self, tokens: list[int]) -> None:
        self._post("/completion", prompt=tokens, n_predict=0)

    def _post(self, path: str, **body: Any) -> Any:
        return self._server.post(path, json=body).raise_for_status().json()


def _checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:32]


def _lists_tokens(file: Path, tokens: list[int]) -> bool:
    listed = array("i", tokens).tobytes()
    with file.open("rb") as content:
        return listed in content.read(2 * len(listed) + 1024)


def _drop_least_used(folder: Path) -> None:
    room = _MOST_BYTES
    with suppress(FileNotFoundError):  # Another process is at the same work.
        for file in sorted(folder.iterdir(), key=lambda each: -each.stat().st_mtime):
            room -= file.stat().st_size
            if room < 0:
                file.unlink()
