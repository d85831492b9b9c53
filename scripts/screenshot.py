"""Takes the README's picture of the viewer: python scripts/screenshot.py HOME RUN"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "images" / "viewer.png"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home")
    parser.add_argument("run", help="a run's id, or the start of one")
    parser.add_argument("--step", type=int, help="default: the first guided step")
    parser.add_argument("--lessons", action="store_true", help="unfold the guidance's lessons")
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--output", type=Path, default=PICTURE)
    given = parser.parse_args()
    if not (chromium := shutil.which("chromium")):
        sys.exit("there is no chromium on PATH")
    command = [sys.executable, "-m", "expseek", "view", given.run, "--home", given.home]
    with subprocess.Popen([*command, "--port", "0"], stdout=subprocess.PIPE, text=True) as viewer:
        try:
            if not viewer.stdout or not (words := viewer.stdout.readline().split()):
                sys.exit(viewer.wait())
            capture(chromium, words[1], given)
        finally:
            viewer.terminate()
    print(f"Wrote {given.output}")


def capture(chromium: str, url: str, given: argparse.Namespace) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 1200, "height": 500},
            device_scale_factor=1.5,
            color_scheme="dark" if given.dark else "light",
        )
        page.goto(url + (f"#step-{given.step}" if given.step else ""))
        if given.lessons:
            page.locator(".step:visible .lessons summary").click()
        bottom = page.evaluate(
            "document.querySelector('.stepper').getBoundingClientRect().bottom + scrollY"
        )
        area = {"x": 0, "y": 0, "width": 1200, "height": bottom + 6}
        page.screenshot(path=given.output, full_page=True, clip=area)


if __name__ == "__main__":
    main()
