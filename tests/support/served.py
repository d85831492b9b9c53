"""Runs `langgraph dev` on the repository's own langgraph.json, and `chroma run`."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2

from tests.support.runs import REPOSITORY

_HEALTH = {"langgraph": "/ok", "chroma": "/api/v2/heartbeat"}
_OFFLINE = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true"}


class Served(str):
    """A server's address, with its `process`."""


def langgraph_dev(folder, *options, **variables):
    folder.mkdir(exist_ok=True)
    shutil.copy(REPOSITORY / "langgraph.json", folder)
    command = ["langgraph", "dev", "--no-browser", "--no-reload", *options]
    return serving(command, folder, variables)


def chroma_run(folder, port=None):
    folder.mkdir(exist_ok=True)
    command = ["chroma", "run", "--path", "data", "--host", "127.0.0.1"]
    return serving(command, folder, {}, port)


@contextmanager
def serving(command, folder, variables, port=None):
    with socket.create_server(("127.0.0.1", port or 0)) as probe:
        port = probe.getsockname()[1]
    program, *arguments = command
    command = [Path(sys.executable).with_name(program), *arguments, "--port", str(port)]
    log = folder / "server.log"
    url = Served(f"http://127.0.0.1:{port}")
    with log.open("w") as output:
        url.process = process = subprocess.Popen(
            command, cwd=folder, env=os.environ | _OFFLINE | variables, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + 120
        while not _answers(url + _HEALTH[program]):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield url
    finally:
        process.kill()
        process.wait()


def _answers(url):
    try:
        return httpx2.get(url, verify=False).is_success  # Plain HTTP: no certificates to load.
    except httpx2.TransportError:
        return False
