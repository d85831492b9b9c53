"""The notebooks run from top to bottom, and are committed with clean outputs."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.reader import start_models
from tests.support.runs import REPOSITORY

FOLDER = REPOSITORY / "notebooks"
SMALL_MODEL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def text_of(outputs):
    return "\n".join(each.get("text") or each.data.get("text/plain", "") for each in outputs)


def execute(name):
    notebook = nbformat.read(FOLDER / f"{name}.ipynb", 4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": FOLDER}}).execute()
    return outputs_of(notebook)


def test_asking_shows_a_guided_run_in_the_widget(scripted, monkeypatch):
    start_models(scripted, monkeypatch)
    outputs = execute("1-ask-and-step")
    assert "'answer': '1874'" in text_of(outputs)
    assert ", guided" in outputs[-1].data["text/plain"]
    assert "Check the date in the source." in outputs[-1].data["text/html"]


def test_learning_calibrates_and_draws_both_plots(scripted, monkeypatch):
    start_models(scripted, monkeypatch)
    outputs = execute("2-learn-calibrate-compare")
    assert "Match the number to the event" in text_of(outputs)
    assert re.search(r"always: \d+% right, 1.0 guided", text_of(outputs))
    assert sum("image/png" in each.get("data", {}) for each in outputs) == 2


def test_the_graph_and_the_middleware_embed_with_a_real_model(monkeypatch):
    monkeypatch.setenv("EXPSEEK_MODEL", SMALL_MODEL)
    monkeypatch.setenv("EXPSEEK_MAX_STEPS", "3")
    monkeypatch.setenv("EXPSEEK_MAX_TOKENS", "100")
    printed = text_of(execute("3-embed"))
    assert printed.count("'citations':") == 2
    assert re.search(r"answer \| \d\.\d+ \|", printed)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_committed_as_run_and_names_no_local_path(path):
    notebook = nbformat.read(path, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert not [each for each in outputs_of(notebook) if each.output_type == "error"]
    assert not re.findall(r"(?<![\w./+])/\w+/[\w-]+/[\w./-]+\.\w+|/tmp/", path.read_text("utf-8"))
