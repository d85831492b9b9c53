"""Wall time of `ask` on a real local model: python -m benchmarks.local_model local:MODEL.

It empties the prefix cache first. Run it on an idle machine.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from expseek.models.prefix_cache import prefix_folder
from expseek.models.weights import gguf_file
from expseek.settings import LOCAL

QUESTION = "When was Skarrow Point lighthouse first lit?"
DOCS = Path(__file__).parents[1] / "examples" / "docs"


def main(model: str) -> None:
    gguf_file(model.removeprefix(LOCAL), "MODEL")  # Downloading is not timed.
    if folder := prefix_folder():
        shutil.rmtree(folder)
    with TemporaryDirectory() as home:
        first = _timed_ask("First ask", model, home)
        second = _timed_ask("Second ask", model, home)
        with _busy_process():
            crowded = _timed_ask("Beside one busy process", model, home)
    print(f"The second ask took {second / first:.2f} of the time of the first.")
    print(f"Beside a busy process it took {crowded / second:.2f} times as long.")


def _timed_ask(label: str, model: str, home: str) -> float:
    command = [sys.executable, "-m", "expseek", "ask", QUESTION, "--model", model, "--seed", "1"]
    began = time.perf_counter()
    done = subprocess.run(
        [*command, "--docs", DOCS, "--home", home], capture_output=True, text=True
    )
    seconds = time.perf_counter() - began
    if done.returncode:
        sys.exit(done.stderr)
    load = f"{os.getloadavg()[0]:.1f}" if hasattr(os, "getloadavg") else "unknown"
    print(f"{label}: {seconds:.1f} s (load {load}), answer: {done.stdout.strip()}", flush=True)
    return seconds


@contextmanager
def _busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
