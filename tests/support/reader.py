"""Follows a page of the manual as its reader would, with scripted models on loopback."""

import csv
import re
import shutil
import subprocess
import sys
from functools import cache
from io import StringIO
from pathlib import Path

import httpx2

from expseek import Settings
from expseek.knowledge import Calibration, KnowledgeBase
from tests.support.native import says
from tests.support.runs import REPOSITORY, ask
from tests.support.school import LESSONS, Teacher, own, write_tasks
from tests.support.scripted import answer, call, prompt_of
from tests.support.served import serving
from tests.tools.pictures import drawing

EXAMPLES = REPOSITORY / "examples"
_ASSIGNMENT = re.compile(r"[A-Z_]+=")
_RUN = re.compile(r"\bRUN\b(\.\.\.)?|\b\d{8}-\d{4}\b")
_ENTRY = re.compile(r"(?<=kb edit )\w+|(?<=kb pin )\w+")
_MODEL = re.compile(r"(?<=--model )\S+|(?<=EXPSEEK_MODEL=)\S+|(?<=model=\")[^\"]+")
_ADDRESS = re.compile(r"https?://[^\s\"]+")
_CONFIDENCE = Calibration(
    model="agent",
    top_logprobs=20,
    kind="confidence",
    signal="mean",
    usable=True,
    weights={"intercept": 1.0},
)


def blocks(page, *languages):
    fenced = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text("utf-8"))
    return [(language, code) for language, code in fenced if language in languages]


@cache
def _facts(name):
    with (EXAMPLES / name).open() as file:
        return {question: (gold, None) for question, gold in list(csv.reader(file))[1:]}


def _any_role(body):
    """Teaches when asked to. Otherwise it looks once, and is wrong and unsure on an even seed."""
    prompt = prompt_of(body)
    if any(words in prompt for words, _ in LESSONS.values()):
        return Teacher()(body)
    has_looked = any(message["role"] == "assistant" for message in body["messages"])
    if "tools" in body:
        tool = body["tools"][0]["function"]["name"]
        return says("1874") if has_looked else says(None, (tool, {"query": "lighthouse"}))
    if not has_looked:
        return call("opening_year" if "opening_year" in prompt else "search", query="lighthouse")
    facts = _facts("train.csv") | _facts("test.csv")
    gold = next((gold for question, (gold, _) in facts.items() if question in prompt), None)
    if gold is None or body.get("seed", 1) % 2:
        return answer(gold or "1874"), 0.1
    return answer("1911"), 0.8


def start_models(scripted, monkeypatch):
    script = scripted(_any_role, _any_role)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setenv("EXPSEEK_TAVILY_URL", script.server.url)
    return script


class Reader:
    """Has the files, runs and entries that the examples suppose. Every command must succeed."""

    def __init__(self, script, cli, monkeypatch, servers):
        self.cli, self.monkeypatch, self.servers = cli, monkeypatch, servers
        self.addresses = {"http://localhost:8000/v1": script.url}
        self.names = {}
        shutil.copytree(EXAMPLES, "examples")
        shutil.copytree(EXAMPLES / "docs", "notes")
        for name in (".env.example", "langgraph.json"):
            shutil.copy(REPOSITORY / name, name)
        rows = (EXAMPLES / "train.csv").read_text().splitlines(keepends=True)
        for name, chosen in {"train": rows[1:3], "more": rows[3:5], "test": rows[5:7]}.items():
            Path(f"{name}.csv").write_text("".join([rows[0], *chosen]))
        write_tasks(dict(list(_facts("train.csv").items())[:2]))
        write_tasks(dict(list(_facts("test.csv").items())[:2]), "held-out.jsonl")
        Path("steps.md").write_text("Compare the dates.")
        drawing(0).save("photo.jpg")

    def python(self, code):
        if "(result)" in code and "result =" not in code:
            self.names.setdefault("result", ask())
        exec(self._made_local(code), self.names)

    def sh(self, code):
        if "runs/" in code or "path/to/runs" in code:
            self._save_graded_runs()
        if "--min-confidence" in code:
            KnowledgeBase(Settings()).commit("Calibrate", put=[_CONFIDENCE])
        for line in re.split(r"\n| && ", code.replace("\\\n", " ")):
            if line.strip() and not line.startswith("#"):
                self._command(self._made_local(line.removeprefix("python3 bootstrap.py ")))

    def _made_local(self, text):
        """An address that is not one of the test's own servers fails here, uncontacted."""
        text = _ADDRESS.sub(lambda found: self.addresses[found[0]], text)
        text = _RUN.sub(lambda _: ask(next(iter(_facts("train.csv"))))["run_id"], text)
        text = _ENTRY.sub(lambda _: own(self.cli, "experience")[0]["id"], text)
        return _MODEL.sub("agent", text)

    def _command(self, line):
        expanded = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {line}"], text=True)
        words = expanded.split("\0")[:-1]
        if words[0] == "export":
            self._assign(words[1:], self.monkeypatch)
            return
        with self.monkeypatch.context() as patch:
            match self._assign(words, patch):
                case ["expseek", "view", *rest] if "--html" not in rest:
                    self._view(rest)
                case ["expseek", *rest]:
                    patch.setattr(sys, "stdin", StringIO("\n" * 20))
                    outcome = self.cli(*rest)
                    assert outcome.code == 0, f"{line}\n{outcome.err}"
                    assert not re.search(r"\d unscored|unscored:", outcome.out), outcome.out
                case ["chroma" | "langgraph", *_] as command:
                    self._serve(command)
                case ["cp", source, target]:
                    shutil.copy(source, target)
                case _:
                    raise AssertionError(
                        f"teach Reader this command, or list it as not run: {line}"
                    )

    def _assign(self, words, patch):
        while words and _ASSIGNMENT.match(words[0]):
            patch.setenv(*words.pop(0).split("=", 1))
        return words

    def _view(self, arguments):
        command = [sys.executable, "-m", "expseek", "view", *arguments, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as viewer:
            try:
                address = _ADDRESS.search(viewer.stdout.readline())[0]
                httpx2.get(address, timeout=60, follow_redirects=True).raise_for_status()
            finally:
                viewer.kill()

    def _serve(self, command):
        """On a free port, and with a home of its own. One worker stands for the next one too."""
        port = 2024
        if command[0] == "langgraph":
            command += ["--no-browser", "--no-reload"]
        if "--port" in command:
            at = command.index("--port")
            command, port = command[:at] + command[at + 2 :], int(command[at + 1])
        url = self.servers.enter_context(serving(command, Path.cwd(), {"EXPSEEK_HOME": "worker"}))
        self.addresses |= {f"http://localhost:{each}": url for each in (port, port + 1)}

    def _save_graded_runs(self):
        report = self.cli("eval", "examples/train.csv", "--arms", "none", "--rollouts", 3, "--json")
        for folder in ("runs", "held-out", "path/to/runs"):
            Path(folder).mkdir(parents=True, exist_ok=True)
            for trace in Path(report.json["traces"]).rglob("*.jsonl"):
                shutil.copy(trace, folder)
