import io
import json
import re
import threading
from pathlib import Path

import lxml.html
import pytest
from PIL import Image
from playwright.sync_api import expect

from expseek import Settings
from expseek.images import ImageStore
from expseek.knowledge import Experience, KnowledgeBase, Source, Triplet
from expseek.viewer import show
from tests.support.runs import QUESTION, RIGHT, SEARCH, ask, by_turn
from tests.support.school import FACTS, pupil, write_tasks
from tests.support.scripted import UNSURE, advice, answer, prompt_of
from tests.viewer.support import guidance, step, trace

BAND = ["answer=1:2"]
MARKUP = "</script></title><b class=planted>{{ 7 * 7 }}</b>\"'><!--"


@pytest.fixture
def guided(scripted, embedder, store):
    """A run that is guided from a learned lesson, and changes its answer."""
    store.put(trace("earlier", "Who kept the lamp?"))
    lesson = Triplet(
        kind="answer",
        topic="Dates",
        behaviour="Took the first year.",
        mistake="It was another event's.",
        guidance="Match the year to the event.",
        origin="learned",
        sources=[Source(run_id="earlier", step=0)],
    )
    KnowledgeBase(Settings()).commit("learn", put=[lesson])
    scripted(by_turn(SEARCH, (answer("1911"), UNSURE + 1), RIGHT), [advice("Reread it.", "1")])
    return ask(band=BAND)


def shown(page):
    return page.locator(".step:visible h3")


def add_image(home):
    file = io.BytesIO()
    Image.new("RGB", (30, 20), "red").save(file, "PNG")
    return ImageStore(home / "images").add(file.getvalue(), "red")


def test_a_guided_run_is_stepped_through_by_keyboard(guided, viewer, page):
    page.goto(viewer())
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text(QUESTION)
    expect(shown(page)).to_have_text(["Step 2 · answer"])
    card = page.locator(".step:visible")
    expect(card.locator(".gate")).to_contain_text(guided["steps"][1]["gate"]["reason"])
    expect(card.locator(".guidance")).to_contain_text("Reread it.")
    assert card.locator(".reply").inner_text() == answer("1911")
    assert card.locator(".reply span").first.get_attribute("title") == "2.50"
    expect(page.locator(".refinement > div")).to_contain_text(["1911", "1874"])
    expect(page.locator(".outcome blockquote")).to_contain_text(["lighthouse.md"])
    band = page.locator("svg rect.band").first.bounding_box()
    above, below = (page.locator("svg circle").nth(n).bounding_box()["y"] for n in (1, 2))
    assert above < band["y"] < band["y"] + band["height"] < below

    page.keyboard.press("ArrowRight")
    expect(card.locator(".gate")).to_contain_text("cooldown")
    page.keyboard.press("ArrowRight")
    page.reload()
    expect(shown(page)).to_have_text(["Step 3 · answer"])
    page.keyboard.press("Home")
    expect(card.locator("mark").first).to_contain_text("first lit in 1874")
    page.keyboard.press("a")
    expect(shown(page)).to_have_count(3)
    page.keyboard.press("a")
    page.keyboard.press("g")
    card.get_by_text("1 lesson behind it").click()
    expect(card.get_by_text("Match the year to the event.")).to_be_visible()
    card.get_by_role("link", name="Dates").click()
    expect(page.locator(".facts")).to_contain_text("used in 1 run")
    page.get_by_role("link", name="Who kept the lamp?").click()
    expect(page).to_have_url(re.compile("/runs/earlier#step-1$"))


def test_a_fork_is_compared_with_its_parent(guided, cli, viewer, page):
    fork = cli("fork", guided["run_id"], "--at", 2, "--guidance", "Try 1874.", "--json").json
    page.goto(f"{viewer()}/runs/{fork['run_id']}")
    page.locator(".facts").get_by_text(guided["run_id"]).click()
    expect(page.get_by_text("They first differ at step 2")).to_be_visible()
    expect(page.locator(".guidance:visible")).to_contain_text(["Reread it.", "written by a person"])


def test_a_run_in_progress_is_followed(scripted, viewer, page):
    may_answer = threading.Event()
    scripted(by_turn(SEARCH, lambda body: may_answer.wait(60) and RIGHT))
    page.goto(viewer())
    expect(page.get_by_text("No runs yet")).to_be_visible()
    running = threading.Thread(target=ask)
    running.start()
    try:
        page.get_by_text(QUESTION).click()
        expect(page.locator(".observation")).to_contain_text("1874")
        expect(page.locator(".outcome")).to_contain_text("unfinished")
    finally:
        may_answer.set()
        running.join()
    expect(page.locator(".answer")).to_have_text("1874")
    expect(shown(page)).to_have_text(["Step 2 · answer"])


def test_a_long_run_keeps_its_current_step_in_view(store, viewer, page):
    store.put(trace("long", steps=[step(number) for number in range(100)]))
    page.goto(f"{viewer()}/runs/long#step-50")
    page.locator(".rail").scroll_into_view_if_needed()
    expect(page.locator(".rail [aria-current=true]")).to_be_in_viewport()
    page.locator("svg [data-go='80']").click()
    expect(shown(page)).to_contain_text(["Step 80"])


def test_filters_combine_and_pages_keep_them(store, viewer, page):
    for number in range(60):
        store.save(trace(f"plain-{number:02}", "Plain?", correct=False))
    store.save(trace("helped", "Helped?", [step(0, guidance=guidance())], correct=False))
    store.save(trace("unsure", "何时点亮?", correct=True, confidence=0.2))
    store.save(trace("sure", "Sure?", correct=True, confidence=0.9))
    page.goto(url := viewer())
    questions = page.locator(".what > span")
    page.get_by_label("wrong").click()
    expect(page.get_by_text("61 runs")).to_be_visible()
    page.get_by_text("Next").click()
    expect(questions).to_have_count(11)
    page.get_by_label("guided").click()
    expect(questions).to_have_text(["Helped?"])
    page.goto(f"{url}/?only=low-confidence&page=99")
    expect(questions).to_have_text(["何时点亮?"])
    page.goto(url)
    page.keyboard.press("/")
    page.keyboard.type("SURE?\n")
    expect(questions).to_have_text(["Sure?"])


def test_an_evaluation_leads_to_two_runs_side_by_side(scripted, cli, viewer, page):
    first = next(iter(FACTS))
    scripted(pupil(lambda body: first in prompt_of(body) or "</guidance>" in prompt_of(body)))
    report = cli("eval", write_tasks(), "--band", "answer=0.4:0.5", "--json").json
    report["arms"]["full"]["confidence"] = {
        "n": 4,
        "auroc": None,
        "calibration_error": 0.125,
        "coverage": [
            {"threshold": 0.1, "coverage": 1.0, "accuracy": 0.75},
            {"threshold": 0.9, "coverage": 0.0, "accuracy": None},
        ],
        "bins": [{"confidence": 0.3, "accuracy": 0.5, "n": 2}],
    }
    Path(report["traces"], "report.json").write_text(json.dumps(report))
    page.goto(f"{viewer()}/evaluations")
    page.locator(".row").click()
    rows = page.locator("table").first.locator("tr")
    expect(rows.nth(1)).to_contain_text("25.0%")
    expect(rows.nth(2)).to_contain_text("+75.0 points")
    expect(page.locator(".separation").last).to_contain_text("AUROC 1.00")
    page.locator("h2").get_by_text("full").click()
    expect(page.locator(".confidence circle")).to_have_text(["50% at 30%", "75% at 100%"])
    expect(page.get_by_text("Compare")).to_have_count(3)
    page.get_by_text("Compare").first.click()
    expect(page.locator(".outcome header")).to_contain_text(["wrong", "right"])
    expect(shown(page)).to_have_text(["Step 2 · answer"] * 2)
    expect(page.locator("[data-side=B] .guidance")).to_be_visible()
    page.keyboard.press("j")
    expect(page.get_by_text("This run has only 2 steps")).to_be_visible()


def test_text_stays_text_and_fits_a_phone_on_every_page(store, embedder, home, viewer, page):
    text = MARKUP + "w" * 120
    entry = Experience(id="a/b?", condition=text, action=text, sources=[Source(run_id=text)])
    KnowledgeBase(Settings()).commit(text, put=[entry])
    quotes = [{"source": source, "quote": text} for source in ("javascript:void(0)", 'http://a/">')]
    only = step(
        0,
        [(text, 1.0)],
        tool_calls=[{"name": text, "arguments": {text: [text]}}],
        observation=text,
        notes=[text],
        images=[add_image(home), "absent"],
        gate={"trigger": "band", "probability": 0.5, "draw": 0.1, "fired": True, "reason": text},
        guidance=guidance(text, [entry.id, text], topics=[text], quotes=quotes),
    )
    briefing = {"text": text, "subtasks": [text], "used": [entry.id], "notes": [text]}
    run = {"briefing": briefing, "model": text, "instructions": text}
    for run_id in ("one #?", "two"):
        store.put(trace(run_id, text, [only], False, run, answer=text, citations=quotes))
    url = viewer()
    page.set_viewport_size({"width": 375, "height": 700})
    pages = ["/", "/compare?a=two&b=two", "/knowledge?q=planted", "/knowledge/a%2Fb%3F"]
    for path in [*pages, "/runs/one%20%23%3F", None]:
        if path:
            page.goto(url + path)
        else:
            assert page.locator("img").evaluate("image => image.naturalWidth") == 30
            page.goto("about:blank")
            page.set_content(show("two")._repr_html_())
        assert MARKUP in page.locator("main").inner_text(), path
        assert page.locator(".planted, [href^=javascript]").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") == 375, path


def test_one_file_works_alone(guided, cli, store, home, page):
    run = store.get(guided["run_id"])["run"] | {"images": [add_image(home)]}
    store.note(guided["run_id"], {"run": run})
    assert cli("view", guided["run_id"][:-2], "--html", "run.html").code == 0
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := Path("run.html").resolve().as_uri())
    page.keyboard.press("k")
    expect(shown(page)).to_have_text(["Step 1 · search"])
    assert page.locator("img").evaluate("image => image.naturalWidth") == 30
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert page.locator("a[href^='/']").count() == 0
    assert "Match the year to the event." in page.content()
    assert "Who kept the lamp?" not in page.content()


def test_widgets_step_apart_and_read_without_scripts(guided, page):
    widget = show(guided)
    html = widget._repr_html_()
    page.set_content(f"<h1 id=host>Notes</h1>{html}{html}")
    page.locator(".widget").last.press("ArrowRight")
    expect(shown(page)).to_have_text(["Step 2 · answer", "Step 3 · answer"])
    expect(page.locator(".chart:visible")).to_have_count(2)
    expect(page.locator("#host")).to_have_css("font-size", "32px")

    stripped = lxml.html.fromstring(html)
    for element in stripped.xpath("//script | //style"):
        element.drop_tree()
    assert stripped.xpath("//svg | //button | //*[@hidden]") == []
    assert len(stripped.xpath("//h3")) == 3
    assert stripped.xpath("//span[contains(@style, 'background-color')]")
    assert repr(widget).endswith("guided\n  Step 3 (answer), entropy 0.050\nAnswer: 1874")
