"""Tries input past each limit and just under it, through the command line with 2 GB of memory.

Takes minutes, so it is no test: `python -m tests.support.limit_trials [WORD...]`.
"""

import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from tests.knowledge.support import embeddings
from tests.support.loopback import Loopback, Response
from tests.support.oversized import (
    black_png,
    deflated,
    laughing_skill,
    prose,
    repeating_pdf,
    workbook_of,
)
from tests.support.runs import REPOSITORY, by_turn
from tests.support.scripted import Script, answer, call

MB = 10**6
CAPPED = f'ulimit -d 2000000; ulimit -t {os.environ.get("CPU_SECONDS", 300)}; exec "$@"'
LINE = b"BT /F 12 Tf 20 700 Td (The lighthouse was lit in 1874.) Tj ET\n"


def lines(count, **fields):
    return (json.dumps(fields) + "\n") * count


def entries(count, padding=0):
    return json.dumps({f"E{n}": f"Lesson {n}. {'x ' * padding}" for n in range(count)})


def saved(mode, size, kind, **options):
    Image.new(mode, size).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def numbered_rows(count, cells):
    return b"".join(b'<row r="%d">%s</row>' % (n, cells) for n in range(2, count + 2))


# The first word of a name says how the file is used, and its suffix is the file's.
TRIALS = {
    "tasks 99MB.jsonl": lambda: lines(99_000, question="why " * 240, answer="so"),
    "tasks 101MB.jsonl": lambda: lines(101_000, question="why " * 245, answer="so"),
    "tasks 249k-rows.csv": lambda: "question,answer\n" + "Why?,So\n" * 249_000,
    "tasks 24M-rows.csv": lambda: "question,answer\n" + "q,a\n" * 24 * MB,
    "tasks 4M-rows.jsonl": lambda: lines(4 * MB, question="q"),
    "tasks one-line.csv": lambda: "question,answer\n" + "why " * 24 * MB + ",so",
    "tasks blank.jsonl": lambda: " " * 99 * MB,
    "tasks blank.csv": lambda: "question,answer\n" + "\r" * 99 * MB,
    "tasks wide.csv": lambda: "question,answer" + ",x" * 100_000 + "\nq,a" * 100_000,
    "tasks many-lists.json": lambda: '{"question": "q", "x": [' + "[]," * 33 * MB + "[]]}",
    "tasks nested.json": lambda: '{"question":"q","answer":' + "[" * 800 + "]" * 800 + "}",
    "tasks listed-answers.csv": lambda: "question\tanswer\nq\t[" + "'a'," * 4 * MB + "]",
    "tasks bomb.xlsx": lambda: workbook_of(b" " * 500 * MB),
    "tasks sparse.xlsx": lambda: workbook_of(numbered_rows(100_000, b'<c r="XFD1"><v>1</v></c>')),
    "tasks far-row.xlsx": lambda: workbook_of(b'<row r="2000000000"><c><v>1</v></c></row>'),
    "tasks 200k-rows.xlsx": lambda: workbook_of(numbered_rows(200_000, b"<c><v>1</v></c>" * 2)),
    "import 49MB.json": lambda: entries(5000, 4880),
    "import 51MB.json": lambda: entries(5000, 5100),
    "import 100k-entries.json": lambda: entries(100_000),
    "import 1M-entries.json": lambda: entries(MB),
    "import many-lists.json": lambda: "[" + "[]," * 16 * MB + "[]]",
    "import nested.json": lambda: "[" * MB,
    "import one-line.md": lambda: "---\nname: a\ndescription: b\n---\n" + "word " * 9 * MB,
    "import long-header.md": lambda: "---\nname: [" + "a," * 20 * MB + "]\n---\nBody",
    "import aliases.md": laughing_skill,
    "page 9.9MB.txt": lambda: prose(9_900_000),
    "page 9.9MB.html": lambda: "<p>" + prose(9_500_000).replace("\n\n", "</p><p>"),
    "page 11MB.html": lambda: prose(11 * MB),
    "page bomb.gz": lambda: deflated(b"a" * MB, 2000, 31),
    "page one-word.txt": lambda: "a" * 9_900_000,
    "page spaces.txt": lambda: "a" + " " * 9_900_000 + "b",
    "page short-lines.txt": lambda: "A.\n" * 3_300_000,
    "page nested.html": lambda: "<div>x" * 1_600_000,
    "page tags.html": lambda: "<p>x</p>" * 1_200_000,
    "page 299k-tags.html": lambda: "".join(f"<p>Line {n}</p>" for n in range(299_000)),
    "page links.html": lambda: "<li>" + "".join(f"<a href=/{n}>x</a> " for n in range(40_000)),
    "page small-links.html": lambda: "<li>" + "".join(f"<a href={n}>x</a>" for n in range(15_000)),
    "page small-nested.html": lambda: "<div><a href=/a>x" * 2000 + "word " * 50_000,
    "page cells.html": lambda: "<table>" + "<tr><td>a<td>b" * 30_000,
    "page 3000-pages.pdf": lambda: repeating_pdf(LINE, pages=3000),
    "page 3001-pages.pdf": lambda: repeating_pdf(LINE, pages=3001),
    "page bomb.pdf": lambda: repeating_pdf(LINE * 10_000, 3000),
    "page slow.pdf": lambda: repeating_pdf(LINE * 10_000, 1, 3000),
    "docs 99MB.txt": lambda: prose(99 * MB),
    "docs 101MB.txt": lambda: prose(101 * MB),
    "docs 19MB.html": lambda: "<p>" + prose(19 * MB).replace("\n\n", "</p><p>"),
    "docs 21MB.html": lambda: prose(21 * MB),
    "docs 490MB.pdf": lambda: repeating_pdf(LINE).replace(b"\n1 0", b" " * 490 * MB + b"\n1 0"),
    "docs 510MB.pdf": lambda: bytes(510 * MB),
    "docs 198MB.jsonl": lambda: lines(198_000, text=prose(965)),
    "docs 10M-lines.jsonl": lambda: lines(10 * MB, text="a"),
    "docs one-line.jsonl": lambda: '{"text": "a", "x": [' + "[]," * 60 * MB + "[]]}",
    "docs pictures.md": lambda: "![a](b.png)" * 4 * MB,
    "image 109MP.png": lambda: black_png(10_900, 10_000, 6),
    "image 111MP.png": lambda: black_png(11_100, 10_000),
    "image tall.png": lambda: black_png(1, 109 * MB),
    "image 209MP.jpg": lambda: saved("RGB", (20_900, 10_000), "JPEG"),
    "image 211MP.jpg": lambda: saved("L", (21_100, 10_000), "JPEG"),
    "image 109MP-float.tif": lambda: saved("F", (10_900, 10_000), "TIFF", compression="packbits"),
    "image 198MB.bmp": lambda: saved("RGB", (8000, 8250), "BMP"),
    "image 201MB.bmp": lambda: saved("RGB", (8000, 8400), "BMP"),
}
TYPES = {".html": "text/html", ".pdf": "application/pdf"}


def try_one(name, folder):
    use, file = name.split()[0], folder / name.split()[1]
    data = TRIALS[name]()
    file.write_bytes(data.encode() if isinstance(data, str) else data)
    del data
    headers = {"Content-Type": TYPES.get(file.suffix, "text/plain")}
    headers |= {"Content-Encoding": "gzip"} if file.suffix == ".gz" else {}
    with Loopback(lambda _: Response(file.read_bytes(), headers=headers)) as site:
        step = {"page": call("visit", url=site.url, goal="x lit"), "docs": call(query="the")}
        script = Script(agent=by_turn(step.get(use, answer("so")), answer("so")))
        ask = ["ask", "Why?", "--trigger", "never", "--json"]
        command = {
            "tasks": ["eval", file, "--limit", "1", "--arms", "none"],
            "import": ["kb", "import", file],
            "page": [*ask, "--allow-host", site.host],
            "docs": [*ask, "--docs", file],
            "image": [*ask, "--image", file],
        }[use]
        with Loopback(script) as model, Loopback(embeddings) as embedder:
            settings = {
                "home": folder / "home",
                "model": "agent",
                "base_url": model.url,
                "embedding_model": "random",
                "embedding_base_url": embedder.url,
                "tavily_url": site.url,
            }
            return run(
                command, folder, {f"EXPSEEK_{k.upper()}": str(v) for k, v in settings.items()}
            )


def run(command, folder, variables):
    program = ["sh", "-c", CAPPED, "sh", sys.executable, "-m", "expseek", *command]
    started, variables = time.monotonic(), {**variables, "PYTHONPATH": str(REPOSITORY)}
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        process = subprocess.Popen(program, cwd=folder, env=variables, stdout=out, stderr=err)
    _, status, used = os.wait4(process.pid, 0)
    code, printed = os.waitstatus_to_exitcode(status), (folder / "out").read_text()
    if code:
        printed = (folder / "err").read_text().strip().rpartition("\n")[2]
    elif printed.startswith("{"):
        printed = json.loads(printed)["steps"][0]["observation"] or "answered"
    cpu, wall = used.ru_utime + used.ru_stime, time.monotonic() - started
    said = " ".join(printed.replace(f"{folder}/", "").split())[:130]
    return f"exit {code:3} {cpu:5.1f} s CPU {wall:5.1f} s  {said}"


if __name__ == "__main__":
    for name in TRIALS:
        if any(word in name for word in sys.argv[1:] or [""]):
            with TemporaryDirectory() as folder:
                print(f"{name:26}{try_one(name, Path(folder))}", flush=True)
