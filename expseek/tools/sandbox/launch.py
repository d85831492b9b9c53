"""Starts the process that confines itself."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from expseek.tools.sandbox.folder import MAX_FILE_MB

# The first folder is on the path only for the import, so the sandbox does not make it readable.
_BOOT = """
import json, sys
here, libraries, limits = json.loads(sys.argv.pop())
sys.path += [*libraries, here]
from confined.worker import serve
sys.path.pop()
serve(*limits)
"""


def launch(folder: Path, memory_mb: int) -> "subprocess.Popen[bytes]":
    # Other entries of the path, such as an editable install, can hold keys and private files.
    libraries = [
        entry for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")
    ]
    limits = [os.getpid(), memory_mb * 2**20, MAX_FILE_MB * 10**6]
    arguments = json.dumps([str(Path(__file__).parent), libraries, limits])
    environment = {
        **dict.fromkeys(("HOME", "TMPDIR", "MPLCONFIGDIR"), str(folder)),
        **dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MALLOC_ARENA_MAX"), "1"),
        "MPLBACKEND": "module://confined.plots",
    }

    def start() -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [sys.executable, "-I", "-S", "-B", "-u", "-X", "utf8", "-c", _BOOT, arguments],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=folder,
            env=environment,
            start_new_session=True,
            umask=0o077,
        )

    return _lasting_thread(os.getpid()).submit(start).result()


@cache
def _lasting_thread(process: int) -> ThreadPoolExecutor:
    """Linux kills a child when the thread that started it ends, and tools run on passing ones."""
    return ThreadPoolExecutor(1, "expseek-sandbox")
