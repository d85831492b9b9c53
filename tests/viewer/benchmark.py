"""Times the viewer in Chromium: python -m tests.viewer.benchmark"""

import random
import shutil
import threading
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from playwright.sync_api import sync_playwright

from expseek import Settings
from expseek.traces import TraceStore
from expseek.traces.format import encode
from expseek.viewer.catalog import Catalog
from expseek.viewer.server import address_of, create_server, listen
from tests.viewer.support import step, trace

RUNS = 5000


def steps(count, tokens):
    words = [[(" word", random.expovariate(3)) for _ in range(tokens)] for _ in range(count)]
    return [step(n, each, observation="Some text. " * 300) for n, each in enumerate(words)]


def fill(store):
    store.save(trace("long", "Long?", steps(100, 300)))
    usual = steps(4, 100)
    for number in range(RUNS):
        run = trace(f"run-{number}", f"Question {number // 2}?", usual, number % 3 > 0)
        store.path(run["run_id"]).write_bytes(encode(run["run_id"], [run], starts=True))


def timed(action, *arguments, times=5):
    def once():
        start = perf_counter()
        action(*arguments)
        return perf_counter() - start

    return median(once() for _ in range(times))


def measure(page, catalog):
    def next_step():
        page.keyboard.press("j")
        page.evaluate("new Promise(requestAnimationFrame)")

    with listen(0) as listener:
        server, url = create_server(catalog), address_of(listener)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield "First list, nothing read yet", timed(page.goto, url, times=1)
            yield "List", timed(page.goto, url)
            yield "List, filtered and searched", timed(page.goto, f"{url}/?only=wrong&q=12")
            yield "A run of 4 steps", timed(page.goto, f"{url}/runs/run-7")
            yield "A run of 100 steps", timed(page.goto, f"{url}/runs/long")
            yield "Its next step", timed(next_step)
            yield "Calibration picture", timed(page.goto, f"{url}/calibration", times=1)
        finally:
            server.should_exit = True
            thread.join()


def main():
    random.seed(0)
    with TemporaryDirectory() as home, sync_playwright() as playwright:
        settings, folder = Settings(home=home), Path(home, "traces")
        fill(TraceStore(folder))
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        in_home = dict(measure(page, Catalog(settings)))
        as_path = dict(measure(page, Catalog(settings, folder)))
    print("| Seconds | A home | Another folder |\n|---|---|---|")
    for name in in_home:
        print(f"| {name} | {in_home[name]:.2f} | {as_path[name]:.2f} |")


if __name__ == "__main__":
    main()
