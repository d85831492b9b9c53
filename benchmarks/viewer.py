"""Wall time until Chromium has loaded the viewer's pages, for a home and for another folder."""

import shutil
import threading
from collections.abc import Callable, Iterator
from statistics import median

from playwright.sync_api import Page, sync_playwright

from benchmarks.figures import Figure, side_by_side
from benchmarks.rig import Rig, require, wall_seconds
from benchmarks.traces import made_up_steps, save_runs
from expseek.traces import TraceStore
from expseek.viewer.catalog import Catalog
from expseek.viewer.server import address_of, create_server, listen
from tests.viewer.support import trace


def viewer(rig: Rig) -> Iterator[Figure]:
    if not (chromium := shutil.which("chromium")):
        yield Figure("The viewer", skipped="chromium is not on the PATH")
        return
    settings, count = rig.settings(), rig.size(5000, 8)
    save_runs(store := TraceStore(settings.home / "traces"), count)
    store.save(trace("long", "Long?", made_up_steps(100, rig.size(300, 3))))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        catalogs = Catalog(settings), Catalog(settings, store.folder)
        in_home, as_path = (dict(_pages(page, each, rig.size(3, 1))) for each in catalogs)
    yield from side_by_side(in_home, f"{count:,} runs", as_path, "as another folder")


def _pages(page: Page, catalog: Catalog, rounds: int) -> Iterator[tuple[str, float]]:
    def timed(action: Callable[..., None], *arguments: str, times: int = rounds) -> float:
        return median(wall_seconds(action, *arguments) for _ in range(times))

    def load(path: str) -> None:
        require(page.goto(url + path).ok, f"{path} did not load")

    def next_step() -> None:
        page.keyboard.press("j")
        page.evaluate("new Promise(requestAnimationFrame)")

    with listen(0) as listener:
        server, url = create_server(catalog), address_of(listener)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield "First list, nothing read yet", timed(load, "/", times=1)
            yield "List", timed(load, "/")
            yield "List, filtered and searched", timed(load, "/?only=wrong&q=12")
            yield "A run of 4 steps", timed(load, "/runs/run-0007")
            yield "A run of 100 steps", timed(load, "/runs/long")
            yield "Its next step", timed(next_step)
            yield "Calibration picture", timed(load, "/calibration", times=1)
        finally:
            server.should_exit = True
            thread.join()
