import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from expseek import Settings
from expseek.errors import InputError, StoreError
from expseek.traces import read_trace
from tests.support.runs import QUESTION, REPOSITORY, RIGHT, SEARCH
from tests.support.scripted import UNSURE, answer, refusal


def test_ask_shows_the_steps_and_prints_the_answer_alone(scripted, cli):
    scripted([(SEARCH, UNSURE), answer("[bold]1874\x1b[2J")])
    outcome = cli("ask", QUESTION, "--band", "process=0.5:1")
    assert (outcome.code, outcome.out) == (0, "[bold]1874[2J\n")
    for shown in ("Step 1 (process), entropy 1.500", "fired", "Check the date", "[bold]1874"):
        assert shown in outcome.err
    assert "\x1b[2J" not in outcome.err


def test_ask_prints_one_json_document_and_saves_its_trace(scripted, cli, home):
    scripted([SEARCH, RIGHT])
    result = cli("ask", QUESTION, "--json", "--trigger", "always").json
    assert (result["answer"], result["stop_reason"], result["confidence"]) == (
        "1874",
        "answer",
        None,
    )
    assert result["usage"]["model_calls"] == 3
    trace = read_trace(home / "traces" / f"{result['run_id']}.jsonl")
    assert trace["version"] == 1
    assert "".join(trace["steps"][0].pop("tokens")) == SEARCH
    for saved, printed in zip(trace["steps"], result["steps"], strict=True):
        assert {key: saved[key] for key in printed} == printed


def test_the_trace_is_saved_at_every_step(scripted, cli, home):
    seen = []

    def look_then_answer(body):
        seen.append(read_trace(next(home.glob("traces/*.jsonl"))))
        return RIGHT

    scripted([SEARCH, look_then_answer])
    cli("ask", QUESTION)
    assert "1874" in seen[0]["steps"][0]["observation"]


def test_a_torn_trace_opens_and_a_newer_one_is_refused(scripted, cli, home):
    scripted([SEARCH, RIGHT])
    path = home / "traces" / f"{cli('ask', QUESTION, '--json').json['run_id']}.jsonl"
    path.write_bytes(path.read_bytes()[:-20])
    assert len(read_trace(path)["steps"]) == 2
    path.write_bytes(path.read_bytes().replace(b'"version":1', b'"version":99'))
    with pytest.raises(StoreError, match="newer"):
        read_trace(path)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["ask", "  "], "empty"),
        (["ask"], "QUESTION"),
        (["ask", "when", "lit"], "in quotes"),
        (["ask", "q", "--model", "local:"], "after local:"),
        (["ask", "q", "--docs", ""], "--docs"),
        (["ask", "q", "--guide-model", "local:absent.gguf"], "--guide-model"),
        (["ask", "q", "--docs", "absent"], "absent does not exist"),
        (["ask", "q", "--band", "answer=0.9:0.1"], "reversed"),
        (["ask", "q", "--band", "answer=nan:1"], "LO:HI"),
        (["ask", "q", "--band", "0.1:0.2"], "LO:HI"),
        (["ask", "q", "--frobnicate"], "--frobnicate"),
        (["ask", "q", "--trigger", "sometimes"], "--trigger"),
        (["ask", "q", "--max-steps", "0"], "--max-steps"),
        (["ask", "q", "--base-url", "localhost:8000"], "--base-url"),
        (["ask", "q", "--base-url", "http://127.0.0.1:1"], "--model"),
        (["ask", "q", "--model", "gpt-x"], "OPENAI_API_KEY"),
        (["ask", "q", "--model", "local:absent.gguf"], "absent.gguf"),
        (["ask", "q", "--allow-host", "http://x/"], "HOST:PORT"),
        (["kb", "import", "absent.json"], "absent.json"),
        (["kb", "search", ""], "empty"),
    ],
)
def test_bad_input_gets_one_clear_line(cli, arguments, named):
    outcome = cli(*arguments)
    assert (outcome.code, outcome.out) == (2, "")
    (line,) = outcome.err.splitlines()
    assert named in line


def test_an_argument_wins_over_the_environment_which_wins_over_dotenv(monkeypatch, tmp_path):
    dotenv = "OTHER=1\nEXPSEEK_SEED=1\nEXPSEEK_MAX_STEPS=1\nOPENAI_BASE_URL=http://file\n"
    (tmp_path / ".env").write_text(dotenv + "EXPSEEK_BAND=answer=1:2\n", "utf-8-sig")
    monkeypatch.setenv("EXPSEEK_MAX_STEPS", "2")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://environment")
    settings = Settings()
    assert (settings.seed, settings.max_steps, settings.band) == (1, 2, {"answer": (1, 2)})
    assert settings.base_url == "http://environment"
    assert Settings(base_url="http://argument").base_url == "http://argument"
    with pytest.raises(InputError, match="max_step"):
        Settings(max_step=3)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (b"EXPSEEK_DOC=.", "did you mean EXPSEEK_DOCS?"),
        (b"EXPSEEK_DOCS_DIR=.", "did you mean EXPSEEK_DOCS?"),
        (b"EXPSEEK_DOCUMENTS=.", "did you mean EXPSEEK_DOCS?"),
        (b"EXPSEEK_NO_WEB=1", "did you mean EXPSEEK_WEB=0?"),
        (b"EXPSEEK_DOCS", "write EXPSEEK_DOCS=VALUE"),
        (b"expseek_modle=x", "did you mean EXPSEEK_MODEL?"),
        (b"EXPSEEK_DOCS: .", "write EXPSEEK_DOCS=VALUE"),
        (b"set EXPSEEK_DOCS=.", "write EXPSEEK_DOCS=VALUE"),
        (b'OPENAI_API_KEY="secret', "write OPENAI_API_KEY=VALUE"),
        (b"OPENAI_BASE_URL=localhost", "OPENAI_BASE_URL"),
        (b"EXPSEEK_JSON=maybe", "EXPSEEK_JSON"),
        (b"EXPSEEK_HOME=caf\xe9", "not UTF-8"),
    ],
)
def test_a_slip_in_dotenv_is_named(cli, line, named):
    Path(".env").write_bytes(b"OTHER=1\n" + line + b"\n")
    outcome = cli("traces", "list")
    assert (outcome.code, named in outcome.err, "secret" in outcome.err) == (2, True, False)


def test_dotenv_may_hold_comments_and_the_settings_of_other_programs(cli):
    lines = "# EXPSEEK_DOC: x\nEXPSEEK_PORT=1\nnot ours\nEXPSEEK_TRIGGER=Always\nEXPSEEK_JSON=1"
    Path(".env").write_text(lines)
    assert Settings().trigger == "always"
    assert cli("traces", "list").json == []


def test_what_containers_add_to_the_environment_is_no_slip(monkeypatch):
    links = ("PORT", "SERVICE_HOST", "SERVICE_PORT", "PORT_80_TCP_ADDR")
    services = ("GUIDE_MODEL", "EMBEDDING_MODEL", "DOCS")
    for name in [f"{service}_{link}" for service in services for link in links]:
        monkeypatch.setenv(f"EXPSEEK_{name}", "tcp://10.0.0.1:80")
    monkeypatch.setenv("EXPSEEK_MAX_STEPS", "7")
    Path(".env").write_text("EXPSEEK_MAX_STEPS\nEXPSEEK_DATABASE_URL=x\nEXPSEEK_DOCKER_TAG=1")
    assert Settings().max_steps == 7


def test_output_survives_an_encoding_that_lacks_its_letters(scripted, cli):
    scripted([SEARCH, RIGHT])
    cli("ask", "灯塔?")
    command = [sys.executable, "-m", "expseek", "traces", "list"]
    narrow = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": str(REPOSITORY)}
    assert rb"\u706f\u5854? -> 1874" in subprocess.check_output(command, env=narrow)


def test_a_run_that_fails_says_how_to_go_on(scripted, cli):
    scripted([SEARCH, refusal(401, "no"), RIGHT])
    *_, offer, error = cli("ask", QUESTION, "--home", "elsewhere").err.splitlines()
    assert "OPENAI_API_KEY" in error
    assert cli(*offer.partition("expseek ")[2].split()).out == "1874\n"


def test_imported_banks_join_the_starters_and_are_found_in_chinese(cli, tmp_path):
    lessons = {"日期": "把网页的发布日期当成了活动日期", "名称": "混淆了两所名字相近的大学"}
    bank = {
        topic: [{"behavior": "回答了问题", "mistake": mistake, "guidance": "请再核对"}]
        for topic, mistake in lessons.items()
    }
    (tmp_path / "bank.json").write_text(json.dumps({"final_exp": bank}))
    assert cli("kb", "import", "bank.json", "--json").json["added"] == 2
    listed = cli("kb", "list", "--json").json
    origins = {(entry["kind"], entry["origin"]) for entry in listed}
    assert origins == {("process", "starter"), ("answer", "starter"), ("answer", "imported")}
    assert lessons["名称"] in cli("kb", "search", "大学的名字", "--json").json[0]["text"]
    assert lessons["日期"] in cli("kb", "search", "发布日期", "--limit", "1").out


def test_doctor_passes_a_sound_setup(scripted, cli):
    scripted(["Hello there."])
    checks = {check["name"]: check for check in cli("doctor", "--json").json["checks"]}
    assert all(checks[name]["status"] == "ok" for name in ("store", "model", "logprobs"))


def test_doctor_says_what_to_fix(scripted, cli):
    scripted([("Hello there.", None)], [refusal(401, "no")])
    outcome = cli("doctor")
    assert outcome.code == 1
    assert "warning logprobs: none" in outcome.out
    assert "failed  guide model" in outcome.out
    assert "OPENAI_API_KEY" in outcome.out


def test_help_loads_no_heavy_library():
    code = "import sys; from expseek.cli import main; main(['ask', '--help']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "--max-steps" in loaded
    assert not {"langgraph", "langchain_core", "chromadb", "numpy", "openai"} & set(loaded)


@pytest.mark.parametrize(("question", "copies"), [(QUESTION, 21), (" ", 1)])
def test_a_refused_question_stores_no_image(scripted, cli, home, question, copies):
    scripted([RIGHT])
    Image.new("RGB", (8, 8)).save("a.png")
    assert cli("ask", question, *["--image", "a.png"] * copies).code == 2
    assert not list(home.glob("images/*"))
