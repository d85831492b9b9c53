import json
import os
import subprocess
import sys

import pytest

from tests.support.runs import QUESTION, REPOSITORY, RIGHT, SEARCH, by_turn

HOST = f"""
import expseek
from tools import NAME

result = expseek.create_graph().invoke({{"messages": [("user", {QUESTION!r})]}})
print(NAME, result["answer"], len(result["steps"][0]["guidance"]["lessons"]), expseek.__file__)
"""


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def wheel(folder):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=REPOSITORY)
    return next(folder.glob("*.whl"))


def git_url(_):
    """It gives the last commit, so a file that was never added shows here."""
    if not (REPOSITORY / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{REPOSITORY.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_answers_and_embeds_outside_the_checkout(source, scripted, tmp_path):
    site, host = tmp_path / "site", tmp_path / "host"
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    run(sys.executable, "-m", "pip", "install", *offline, "-t", site, source(tmp_path))
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"expseek", "bin"}
    (host / "tools").mkdir(parents=True)
    (host / "tools" / "__init__.py").write_text("NAME = 'host'")
    (host / "graph.py").write_text(HOST)
    scripted(by_turn(SEARCH, RIGHT))
    outside = {"cwd": host, "env": os.environ | {"PYTHONPATH": str(site)}}
    outside["env"]["EXPSEEK_TRIGGER"] = "always"

    printed = run(sys.executable, "graph.py", **outside)
    assert printed.strip() == f"host 1874 3 {site / 'expseek' / '__init__.py'}"
    result = json.loads(run(site / "bin" / "expseek", "ask", QUESTION, "--json", **outside))
    assert result["answer"] == "1874"
    run(site / "bin" / "expseek", "view", result["run_id"], "--html", "run.html", **outside)
    assert QUESTION in (host / "run.html").read_text("utf-8")
