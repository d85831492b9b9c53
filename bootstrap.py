"""Run a command in the project's own environment, setting that up first if need be.

python3 bootstrap.py expseek ask "..."
python3 bootstrap.py pytest
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
INSTALLED = ENVIRONMENT / "installed.txt"
PLAIN, WITH_TOOLS = ".", ".[dev]"


def install(target: str) -> None:
    pins = ROOT / "constraints.txt"
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + pins.read_bytes()).hexdigest()
    if INSTALLED.exists() and INSTALLED.read_text() in (digest + target, digest + WITH_TOOLS):
        return
    print(f"Installing into {ENVIRONMENT} (once)", file=sys.stderr)
    INSTALLED.unlink(missing_ok=True)
    if not shutil.which("pip", path=str(PROGRAMS)):
        set_up([sys.executable, "-m", "venv", str(ENVIRONMENT)])
    pip = [str(PROGRAMS / "python"), "-m", "pip", "install", "--quiet"]
    set_up([*pip, "-c", pins.name, "--editable", target])
    INSTALLED.write_text(digest + target)


def set_up(command: list[str]) -> None:
    if subprocess.call(command, cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed: see the message above.")


def main(command: list[str]) -> int:
    if not command or sys.version_info[:2] < (3, 11):
        sys.exit(f"{__doc__}\nIt needs Python 3.11 or later.")
    install(PLAIN if command[0] == "expseek" else WITH_TOOLS)
    os.environ["PATH"] = os.pathsep.join([str(PROGRAMS), os.environ.get("PATH", "")])
    program = shutil.which(command[0]) or sys.exit(f"No such program: {command[0]}")
    arguments = [program, *command[1:]]
    if os.name != "nt":
        os.execv(program, arguments)  # So that Ctrl-C and kill reach the program itself.
    return subprocess.call(arguments)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
