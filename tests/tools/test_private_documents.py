"""The keys here are random bytes in the shape of keys."""

import base64
import json
import random
import shutil
import subprocess
import textwrap

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from expseek.errors import InputError
from expseek.tools import check_documents, check_tools
from expseek.tools.documents import library
from expseek.tools.documents.scanning import scan
from tests.support.runs import by_turn
from tests.support.scripted import answer, call
from tests.tools.pictures import drawing, encoded

SECRET = "The password is zqxjkvw."
BODY = base64.b64encode(random.Random(1).randbytes(200)).decode()
LINES = textwrap.wrap(BODY, 64)


def armoured(label="RSA PRIVATE KEY", headers=()):
    return "\n".join([f"-----BEGIN {label}-----", *headers, *LINES, f"-----END {label}-----"])


KEY = armoured()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def stored(home):
    return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file()).lower()


def served(docs, home):
    return sorted(scan(docs, home).signatures)


@pytest.fixture
def repo(tmp_path):
    return write(
        tmp_path / "repo",
        {
            ".git/info/exclude": "mine.md\n",
            ".gitignore": "\ufeffsecrets/\r\n*.txt\r\n!id.txt\r\n/guide/draft.md\r\n!\r\n[\r\n",
            "guide/.gitignore": "!kept.txt\nlocal.md\n",
            "guide/kept.txt": "The password is changed yearly.",
            "id.txt": KEY,
            **dict.fromkeys(["mine.md", "secrets/db.md", "secrets/old.txt"], SECRET),
            **dict.fromkeys(["guide/draft.md", "guide/local.md", "guide/log.txt"], SECRET),
        },
    )


def test_nothing_ignored_reaches_the_model_or_the_home(repo, home, scripted, cli, caplog):
    (repo / "link.md").symlink_to("secrets/db.md")
    visit = call("visit", url=["secrets/db.md", "link.md", "id.txt", "mine.md"], goal="key")
    script = scripted(by_turn(call(query=["password", "private key"]), visit, answer("Yearly")))
    asked = cli("ask", "What is the password?", "--docs", repo, "--trigger", "never", "--json")
    assert asked.json["steps"][0]["observation"].startswith("[guide/kept.txt]")
    assert caplog.messages == ["Skipped 6 files or folders that Git ignores and 1 private key"]
    seen = "".join(script.prompts("agent")).lower().encode() + stored(home)
    assert (b"zqxjkvw" in seen, BODY[:16].lower().encode() in seen) == (False, False)


def test_what_is_named_is_served_and_the_rules_above_it_still_hold(repo, home, tools):
    assert served(repo / "guide", home) == ["kept.txt"]
    assert tools(docs=repo / "secrets").search("password").sources == ["db.md"]
    assert tools(docs=repo / "mine.md").search("password").texts == [SECRET]
    write(repo, {"guide/.gitignore": "*"})
    with pytest.raises(InputError, match="no readable document: 4 files or folders that Git"):
        check_documents(tools(docs=repo / "guide").settings)


def test_a_worktree_has_its_repositorys_exclusions(repo, home, tmp_path):
    write(repo, {".git/worktrees/a/commondir": "../..\n"})
    files = {".git": f"gitdir: {repo}/.git/worktrees/a\n", "mine.md": SECRET, "a.md": "Open."}
    assert served(write(tmp_path / "tree", files), home) == ["a.md"]


def test_a_folder_whose_rules_cannot_be_read_is_not_served(repo, home):
    found = scan(write(repo, {"guide/.gitignore": "#" * 1_000_001}), home)
    assert list(found.signatures) == ["id.txt"]
    assert found.problems == [f"guide/: {repo}/guide/.gitignore: it is larger than 1 MB"]


GLOBS = ["a", "b", "*", "**", "*.md", "a.md", "[ab]", "?.md"]
RULES = st.lists(
    st.tuples(
        st.sampled_from(["", "", "!", "/", "!/"]),
        st.lists(st.sampled_from(GLOBS), min_size=1, max_size=3).map("/".join),
        st.sampled_from(["", "", "/", " "]),
    ).map("".join),
    max_size=4,
).map("\n".join)


@pytest.mark.skipif(not shutil.which("git"), reason="Git is not installed")
@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(RULES, RULES, RULES)
def test_the_rules_are_read_as_git_reads_them(tmp_path, home, top, nested, excluded):
    folders = ["", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/a/"]
    files = {folder + name: "" for folder in folders for name in ("a.md", "b.md", "c.txt")}
    files |= {".gitignore": top, "a/.gitignore": nested, ".git/info/exclude": excluded}
    repo = write(tmp_path / "repo", files)
    git = ["git", "-C", repo, "-c", "core.excludesFile="]
    subprocess.run([*git, "init", "-q"], check=True)
    listed = subprocess.check_output([*git, "ls-files", "-o", "--exclude-standard"], text=True)
    assert served(repo, home) == sorted(name for name in listed.split() if ".git" not in name)


def test_ignored_pictures_and_captions_are_not_found(repo, start_run):
    picture = encoded(drawing(1))
    write(repo, {"secrets/owl.png": picture, "a.png": encoded(drawing(2))})
    write(repo, {"mine.md": "![An owl](a.png)", "b.md": f"![An owl](a.png)\n\n{KEY}"})
    run = start_run(picture, docs=repo)
    assert run.image_search(query=f"owl {LINES[0]}").images == []
    assert run.image_search(image="image_1").images == []


def test_a_new_rule_holds_at_once_and_clears_the_index(tmp_path, tools, home, monkeypatch):
    monkeypatch.setattr(library, "ALWAYS_SCANNED_ENTRIES", 0)
    monkeypatch.setattr(library, "REST_PER_SCAN_TIME", 10**9)
    docs = write(tmp_path / "docs", {"in/a.md": SECRET, "b.md": "Open."})
    agent = tools(docs=docs)
    assert agent.search("password").texts == [SECRET]
    write(docs, {"in/.gitignore": "a.md"})
    assert (agent.visit("in/a.md").status, agent.search("password").status) == ("error", "empty")
    assert b"qxjkvw" not in stored(home)


def test_the_index_is_private_and_earlier_ones_are_deleted(repo, tools, home):
    tools(docs=repo).search("password")
    assert [path for path in (home, *home.rglob("*")) if path.stat().st_mode & 0o077] == []
    write(home, {"indexes/0123456789abcdef-3.sqlite": SECRET})
    assert library.Library(repo, home).report().documents == 1
    assert b"zqxjkvw" not in stored(home)


PASTED = {
    "pem": KEY,
    "openssh": armoured("OPENSSH PRIVATE KEY"),
    "pgp": armoured("PGP PRIVATE KEY BLOCK", ["Version: 2", ""]),
    "encrypted": armoured(headers=["Proc-Type: 4,ENCRYPTED", "DEK-Info: DES-EDE3-CBC,0A1B", ""]),
    "narrow": KEY.replace("\n".join(LINES), textwrap.fill(BODY, 24)),
    "quoted": textwrap.indent(KEY, "> "),
    "one line": KEY.replace("\n", " "),
    "string": json.dumps({"private_key": KEY}),
    "unfinished": KEY.rpartition("\n")[0],
    "unfinished string": json.dumps(KEY.rpartition("\n")[0]),
    "bare": "\n".join(["MIIEvQIBADANBgkqhkiG9w0BAQEFAASC", *LINES]),
    "putty": "\n".join(["PuTTY-User-Key-File-3: ssh-rsa", "Private-Lines: 5", *LINES]),
    "encoded": "tls.key: " + base64.b64encode(KEY.encode()).decode(),
    "jwk": json.dumps(
        {"kty": "EC", "d": base64.urlsafe_b64encode(base64.b64decode(BODY)).decode()}
    ),
    "age": "AGE-SECRET-KEY-1" + "QPZRY9X8GF" * 6,
}


@pytest.mark.parametrize("form", PASTED)
def test_a_pasted_key_is_taken_out_and_the_rest_is_served(tmp_path, tools, home, pdf, form):
    text = f"Deploy on Mondays.\n\n{PASTED[form]}\n\nThen restart the server."
    files = {
        "a.md": text,
        "b.txt": text.replace("\n", "\r\n").encode("utf-16"),
        "c.html": f"<pre>{text}</pre>",
        "d.html": "<p>" + text.replace("\n", "<br>"),
        "e.jsonl": json.dumps({"text": text}),
    }
    if form == "pem":
        files["f.pdf"] = pdf(*filter(None, text.splitlines()))
    agent = tools(docs=write(tmp_path / "docs", files))
    for name in files:
        shown = agent.visit(name).content
        assert all(part in shown for part in ("Mondays.", "key left out", "Then restart")), shown
    assert f"skipped: {len(files)} private keys" in check_tools(agent.settings)[0][2]
    kept = stored(home)
    parts = [line[:8] for line in LINES] + [PASTED["encoded"][99:120], "QPZRY9X8GF"]
    assert [part for part in parts if part.lower().encode() in kept] == []


def test_public_keys_and_talk_of_keys_are_served(tmp_path, tools):
    talk = (
        "It opens with -----BEGIN PRIVATE KEY-----, is kept in /etc/ssl/Private/server/current/key,"
        " and closes with -----END PRIVATE KEY-----."
    )
    text = "\n\n".join([talk, armoured("PUBLIC KEY"), armoured("CERTIFICATE")])
    shown = tools(docs=write(tmp_path / "docs", {"a.md": text})).visit("a.md").content
    assert shown == f"[a.md]\n{text}"
