"""Every attempt is aimed at a file, socket or process that the test made."""

import asyncio
import os
import select
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from expseek import Settings, create_graph
from expseek.tools import check_tools, sandbox_available
from expseek.tools.sandbox import interpreter, pool
from expseek.tools.scope import end_run
from tests.support.runs import INPUT
from tests.support.scripted import call
from tests.tools.pictures import drawing, encoded

pytestmark = pytest.mark.skipif(not sandbox_available(), reason="no sandbox can start here")

GONE = "variables and files are gone"
WHERE = "import os; print(os.getpid(), os.getcwd())"


def assert_refused(run, *attempts):
    run.python("import os, resource, socket, subprocess")
    for attempt in attempts:
        assert "PermissionError" in run.python(attempt).content, attempt


def is_running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def eventually(condition):
    deadline = time.monotonic() + 5
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def test_files_outside_are_out_of_reach(start_run, tmp_path, monkeypatch):
    secret = tmp_path / ".env"
    secret.write_text("KEY=1")
    before = secret.stat()
    monkeypatch.syspath_prepend(tmp_path)
    run = start_run()
    neighbour = start_run().python(WHERE).content.split()[1]
    run.python(f"path = {str(secret)!r}")
    assert_refused(
        run,
        *(f"open(path, '{mode}')" for mode in "rwa"),
        *(f"os.open(path, os.O_TRUNC | {mode})" for mode in (os.O_RDONLY, os.O_ACCMODE)),
        *(f"os.{call}(path, 0)" for call in ("chmod", "truncate")),
        *(f"os.{call}(path, 'here.png')" for call in ("rename", "link", "symlink")),
        "os.chown(path, os.getuid(), -1)",
        "os.utime(path)",
        "os.setxattr(path, 'user.a', b'')",
        "os.remove(path)",
        "open(path + '2', 'w')",
        "os.listdir(os.path.dirname(path))",
        f"os.listdir({neighbour!r})",
        "os.mkfifo('pipe.png')",
    )
    assert (secret.stat().st_ctime_ns, secret.read_text()) == (before.st_ctime_ns, "KEY=1")


@pytest.mark.parametrize(
    ("family", "kind"),
    [("AF_INET", "SOCK_STREAM"), ("AF_INET", "SOCK_DGRAM"), ("AF_UNIX", "SOCK_DGRAM")],
)
def test_there_is_no_network(start_run, family, kind):
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as listener:
        listener.bind(("127.0.0.1", 0) if family == "AF_INET" else "")
        if kind == "SOCK_STREAM":
            listener.listen()
        opened = f"s = socket.socket(socket.{family}, socket.{kind})"
        assert_refused(
            start_run(), f"{opened}; s.connect({listener.getsockname()!r}); s.send(b'a')"
        )
        assert select.select([listener], [], [], 0)[0] == []


def test_keys_and_other_processes_are_out_of_reach(start_run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    run = start_run()
    assert run.python("import os; 'sk-secret' in str(os.environ)").content == "False"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        assert_refused(
            run,
            f"open('/proc/{other.pid}/environ')",
            f"os.kill({other.pid}, 15)",
            f"resource.prlimit({other.pid}, resource.RLIMIT_CORE, (0, 0))",
            f"import fcntl; fcntl.fcntl(1, fcntl.F_SETOWN, {other.pid})",
            "os.fork() or os._exit(0)",
            "subprocess.run(['true'])",
        )
        traced = run.python(f"import ctypes; ctypes.CDLL(None).ptrace(0x4206, {other.pid}, 0, 0)")
        assert (traced.content, other.poll()) == ("-1", None)
    pid = run.python("os.getpid()").content
    assert "CapPrm:\t0000000000000000" in Path(f"/proc/{pid}/status").read_text()


def test_excess_that_can_be_refused_costs_no_variables(start_run):
    run = start_run(python_memory_mb=256)
    run.python("x = 1")
    assert "MemoryError" in run.python("bytes(300 * 2**20)").content
    assert (
        "not allowed"
        in run.python("import resource as r; r.setrlimit(r.RLIMIT_AS, (-1, -1))").content
    )
    assert "too large" in run.python("open('a', 'w').truncate(10**9)").content
    printed = run.python("print('first', 'a' * 3_000_000, 'last')").content
    assert (printed[:5], printed[-4:]) == ("first", "last")
    assert run.python("x").content == "1"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("for _ in range(10**9): pass", "ran for more than 1 s"),
        ("for _ in range(30): print('a' * 10**6)", "printed more than 10 MB"),
        ("for _ in range(40): threading.Timer(5, int).start()", "more than 32 threads"),
        ("for n in range(600): open(str(n), 'w').close()", "more than 500 files"),
        ("f = tempfile.TemporaryFile(); f.write(bytes(30 * 10**6))", "wrote more than 20 MB"),
        ("for n in 'abc': open(n, 'w').truncate(10**7)", "wrote more than 20 MB"),
        ("os._exit(3)", "exit code 3"),
        ("os.write(4, b'[[\\n')", "broke the interpreter"),
    ],
)
def test_runaway_code_is_stopped_and_the_model_is_told(start_run, monkeypatch, code, cause):
    monkeypatch.setattr(interpreter, "MAX_WRITTEN_MB", 20)
    run = start_run(encoded(drawing(1)), python_seconds=1 if "ran" in cause else 20)
    pid, folder = run.python(f"import tempfile, threading; x = 1; {WHERE}").content.split()
    stopped = run.python(code)
    assert (stopped.status, cause in stopped.content, GONE in stopped.content) == (
        "error",
        True,
        True,
    )
    assert (is_running(pid), Path(folder).exists()) == (False, False)
    assert run.python("'x' in dir(), image_1.size").content == "(False, (320, 240))"


def test_threads_work_but_not_between_calls(start_run):
    run = start_run()
    run.python("import threading; threading.Timer(0.2, open, ['late', 'w']).start()")
    late = Path(run.python(WHERE).content.split()[1], "late")
    time.sleep(0.3)
    assert not late.exists()
    run.python("for thread in threading.enumerate()[1:]: thread.join()")
    assert late.exists()


def test_ending_a_run_frees_it_even_during_a_call(start_run):
    run = start_run()
    pid, folder = run.python(WHERE).content.split()
    with ThreadPoolExecutor() as threads:
        running = threads.submit(run.python, "import time; open('on', 'w'); time.sleep(20)")
        assert eventually(Path(folder, "on").exists)
        end_run(run.scope.key)
        assert running.result(5).status == "error"
    assert (is_running(pid), Path(folder).exists()) == (False, False)


def test_surplus_and_idle_interpreters_are_reaped(start_run, monkeypatch):
    monkeypatch.setattr(pool, "SPARE_INTERPRETERS", 1)
    runs = [start_run(workers=1) for _ in range(3)]
    pids = [run.python(WHERE).content.split()[0] for run in runs]
    assert list(map(is_running, pids)) == [False, True, True]
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.01)
    assert GONE not in runs[2].python("1").content
    assert eventually(lambda: not is_running(pids[2]))
    assert GONE in runs[0].python("1").content


def test_a_killed_parent_leaves_nothing(start_run, tmp_path, monkeypatch):
    script = (
        "from expseek.tools.sandbox.interpreter import Interpreter; python = Interpreter(256)\n"
        f"print(python.run({WHERE!r}, {{}}, 20, 200).printed, flush=True); input()"
    )
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        pid, folder = parent.stdout.readline().split()
        os.utime(folder, (0, 0))
        start_run().python("1")
        assert Path(folder).exists()
        parent.kill()
    assert eventually(lambda: not is_running(pid) and not Path(folder).exists())
    Path(folder).mkdir()  # As after a power cut.
    os.utime(folder, (0, 0))
    start_run().python("1")
    assert not Path(folder).exists()


def test_the_folder_and_its_files_are_private(start_run):
    run = start_run(encoded(drawing(1)))
    folder = Path(run.python(f"open('a', 'w').close(); {WHERE}").content.split()[1])
    assert [path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())] == [0, 0, 0]


@pytest.mark.parametrize("caller", ["graph", "graph with two calls", "tool"])
def test_cancelling_stops_the_code_and_frees_it(scripted, start_run, tmp_path, monkeypatch, caller):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    code = "import os, time; open(f'pid-{os.getpid()}', 'w'); time.sleep(60)"
    step = call("run_python", code=code)
    second = call("run_python", code=f"{code} ").partition("\n")[2]
    scripted([step + second if "two" in caller else step])

    async def cancel_it():
        if caller == "tool":
            work = start_run(python_seconds=60).by_name["run_python"].ainvoke({"code": code})
        else:
            work = create_graph(settings=Settings(python_seconds=60)).ainvoke(INPUT)
        task = asyncio.ensure_future(work)
        while not (marks := list(tmp_path.glob("expseek-python-*/pid-*"))):
            assert not task.done()
            await asyncio.sleep(0.02)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return marks[0].name.removeprefix("pid-")

    pid = asyncio.run(cancel_it())
    assert eventually(lambda: not is_running(pid) and not list(tmp_path.glob("expseek-python-*")))
    assert not any("Stopped" in path.read_text() for path in tmp_path.glob("home/traces/*.jsonl"))


def test_a_run_cancelled_after_its_code_frees_the_interpreter(scripted, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    is_asked_again, may_reply = threading.Event(), threading.Event()

    def reply(body):
        if len(body["messages"]) > 2:
            is_asked_again.set()
            may_reply.wait(30)
        return call("run_python", code="import os; open(f'pid-{os.getpid()}', 'w')")

    async def cancel_it():
        task = asyncio.ensure_future(
            create_graph(settings=Settings(trigger="never")).ainvoke(INPUT)
        )
        assert await asyncio.to_thread(is_asked_again.wait, 30)
        (mark,) = tmp_path.glob("expseek-python-*/pid-*")
        pid = mark.name.removeprefix("pid-")
        assert is_running(pid)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return pid

    scripted(reply)
    pid = asyncio.run(cancel_it())
    may_reply.set()
    assert eventually(lambda: not is_running(pid) and not list(tmp_path.glob("expseek-python-*")))


def test_without_a_sandbox_no_code_runs(start_run, monkeypatch, request):
    run = start_run()
    assert check_tools(run.settings)[-1][:2] == ("sandbox", "ok")
    monkeypatch.setattr(interpreter, "_BOOT", "raise OSError('Landlock is off')")
    refused = run.python("1")
    assert (refused.status, "Landlock is off" in refused.content) == ("outage", True)
    interpreter.sandbox_problem.cache_clear()
    request.addfinalizer(interpreter.sandbox_problem.cache_clear)
    assert list(start_run().by_name) == ["image_search"]
    _, status, detail = check_tools(run.settings)[-1]
    assert (status, "Landlock is off" in detail, "Linux 5.13" in detail) == ("warning", True, True)
