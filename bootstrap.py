"""Run a command in the project's own environment, setting that up first if need be.

python3 bootstrap.py expseek ask "..."
python3 bootstrap.py pytest
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def install(target: str) -> None:
    pins = ROOT / "constraints.txt"
    wanted = (ROOT / "pyproject.toml").read_bytes() + pins.read_bytes() + target.encode()
    stamp = ENVIRONMENT / f"installed-{hashlib.sha256(wanted).hexdigest()[:12]}"
    if stamp.exists():
        return
    print(f"Installing into {ENVIRONMENT} (once)", file=sys.stderr)
    if not PROGRAMS.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    pip = [str(PROGRAMS / "python"), "-m", "pip", "install", "--quiet", "-c", pins.name]
    if subprocess.call([*pip, "--editable", target], cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed: see pip's message above.")
    stamp.touch()


def main(command: list[str]) -> int:
    if not command or sys.version_info[:2] < (3, 11):
        sys.exit(f"{__doc__}\nIt needs Python 3.11 or later.")
    install("." if command[0] == "expseek" else ".[dev]")
    path = os.pathsep.join([str(PROGRAMS), os.environ.get("PATH", "")])
    program = shutil.which(command[0], path=path) or sys.exit(f"No such program: {command[0]}")
    try:
        return subprocess.call([program, *command[1:]], env={**os.environ, "PATH": path})
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
