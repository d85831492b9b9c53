import os
import subprocess
import sys

from tests.support.runs import QUESTION, REPOSITORY, RIGHT, SEARCH

HOST = f"""
import expseek
from tools import NAME

result = expseek.create_graph().invoke({{"messages": [("user", {QUESTION!r})]}})
print(NAME, result["answer"], len(result["steps"][0]["guidance"]["lessons"]), expseek.__file__)
"""


def test_the_wheel_embeds_in_a_host_with_its_own_graph_and_tools(scripted, tmp_path):
    def python(*arguments, **options):
        return subprocess.check_output([sys.executable, *arguments], text=True, **options)

    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=REPOSITORY)
    site, host = tmp_path / "site", tmp_path / "host"
    python("-m", "pip", "install", "--no-deps", "--no-index", "-t", site, *tmp_path.glob("*.whl"))
    (host / "tools").mkdir(parents=True)
    (host / "tools" / "__init__.py").write_text("NAME = 'host'")
    (host / "graph.py").write_text(HOST)
    scripted([SEARCH, RIGHT])
    environment = os.environ | {"PYTHONPATH": str(site), "EXPSEEK_TRIGGER": "always"}
    printed = python("graph.py", cwd=host, env=environment)
    assert printed.strip() == f"host 1874 3 {site / 'expseek' / '__init__.py'}"
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"expseek", "bin"}
