import base64
import json

import pytest

from expseek.errors import InputError
from expseek.tools import check_documents, check_tools, download, load_image
from expseek.tools.documents import pictures
from tests.support.loopback import Response
from tests.tools.pictures import decoded, drawing, encoded

PHOTO = encoded(drawing(0).resize((200, 150)), "JPEG", quality=30, comment="at home")


@pytest.fixture
def docs(tmp_path):
    folder = tmp_path / "docs"
    (folder / "birds").mkdir(parents=True)
    for seed, name in enumerate(["birds/barnOwl.png", "1.JPG", "my 2.png", "3.webp", "4.png"]):
        drawing(seed).save(folder / name)
    return folder


def sources(result):
    return [line.partition("[")[2].partition("]")[0] for line in result.content.splitlines()]


def test_pictures_from_the_web_reach_the_model(start_run, tavily, site, serve):
    private = serve(lambda request: PHOTO)
    site.pages = {f"/{n}": encoded(drawing(n)) for n in range(4)} | {"/bad": "<html>"}
    listed = [{"url": f"{site.url}/0", "description": "An owl."}, private.url]
    listed += [f"{site.url}/{name}" for name in ("bad", 1, 2, 3)]
    tavily.respond = lambda request: {"results": [], "images": listed}
    run = start_run(PHOTO, allow_host=site.host)
    found = run.image_search(query="owl")
    assert found.content.splitlines() == [
        f"image_2 (320x240) [{site.url}/0] An owl.",
        f"image_3 (320x240) [{site.url}/1]",
        f"image_4 (320x240) [{site.url}/2]",
    ]
    shown = [decoded(run.store.data_url(image)).tobytes() for image in found.images]
    assert shown == [drawing(n).tobytes() for n in range(3)]
    assert (tavily.requests[0].json["include_images"], private.requests) == (True, [])


def test_searxng_replaces_tavily_and_remember_holds_it_still(start_run, tavily, site, serve):
    site.pages["/owl"] = PHOTO
    result = {"url": f"{site.url}/page", "title": "Owl", "img_src": f"{site.url}/owl"}
    searxng, held = serve(lambda request: {"results": [result]}), {}

    def remember(key, compute):
        return json.loads(held.get(key) or held.setdefault(key, json.dumps(compute())))

    for _ in range(2):
        run = start_run(searxng_url=searxng.url, allow_host=site.host, remember=remember)
        assert run.image_search(query="owl").content == f"image_1 (200x150) [{site.url}/page] Owl"
    [request] = searxng.requests
    assert ("categories=images" in request.path, len(site.requests)) == (True, 1)
    assert tavily.requests == []


def test_failures_are_told_apart(start_run, tavily, site):
    run = start_run(PHOTO, allow_host=site.host)
    assert run.image_search(query="owl").status == "empty"
    assert run.image_search().status == "error"
    assert run.image_search(image="image_2").content == "Error: no such image; there is image_1"
    tavily.respond = lambda request: {"results": [], "images": [f"{site.url}/gone"]}
    assert "could be loaded" in run.image_search(query="owl").content
    tavily.respond = lambda request: Response(status=500)
    failed = run.image_search(query="owl")
    assert (failed.status, failed.images) == ("outage", [])


def test_an_image_goes_only_to_the_configured_service(start_run, tavily, site, serve):
    unset = start_run(PHOTO).image_search(image="image_1")
    assert (unset.status, "not set up" in unset.content) == ("error", True)
    site.pages["/owl"] = encoded(drawing(1))
    match = {"url": f"{site.url}/page", "title": "Owl", "image_url": f"{site.url}/owl"}
    service = serve(lambda request: {"results": [match, {"url": site.url, "content": "Owls."}]})
    run = start_run(
        PHOTO, reverse_image_url=service.url, reverse_image_api_key="key", allow_host=site.host
    )
    found = run.image_search(image="image_1")
    assert found.content == f"image_2 (320x240) [{site.url}/page] Owl\n[{site.url}] Owls."
    [request] = service.requests
    sent = decoded(request.json["image"])
    assert (sent.size, "comment" in sent.info) == ((200, 150), False)
    assert request.headers["authorization"] == "Bearer key"
    for reply, status in (
        (Response(status=307, headers={"Location": site.url}), "outage"),
        (Response(status=401), "outage"),
        (Response(status=413), "error"),
        ("[", "outage"),
    ):
        service.respond = lambda request, reply=reply: reply
        assert run.image_search(image="image_1").status == status
    assert ([request.method for request in site.requests], tavily.requests) == (["GET"], [])


def test_documents_are_searched_by_name_folder_and_caption(start_run, docs, tavily):
    run = start_run(docs=docs)
    check_documents(run.settings)
    assert check_tools(run.settings)[0][2] == "files indexed: 0, documents: 0, images: 5"
    (docs / "birds/a.md").write_text("![A heron](../1.JPG)\n\n![](../my%202.png)\n\nThe harbour.")
    (docs / "b.html").write_text("<figure><img src=3.webp><figcaption>灯塔</figcaption></figure>")
    expected = {
        "owls": "birds/barnOwl.png",
        "heron": "1.JPG",
        "harbour": "my 2.png",
        "灯塔": "3.webp",
    }
    for query, name in expected.items():
        found = run.image_search(query=query)
        assert (sources(found), found.images) == ([name], [run.store.add_file(docs / name)])
    assert "birds/barnOwl.png" in sources(run.image_search(query="bird"))
    (docs / "birds/a.md").write_text("![A stork](../1.JPG)")
    assert run.image_search(query="heron").status == "empty"
    assert run.image_search(query="stork").texts == ["A stork (in birds/a.md)"]
    assert tavily.requests == []


def test_documents_are_searched_by_look_and_read_once(start_run, docs, site, monkeypatch, tmp_path):
    (docs / "bad.png").write_text("no")
    drawing(0).save(tmp_path / "outside.png")
    (docs / "link.png").symlink_to(tmp_path / "outside.png")
    run = start_run(PHOTO, encoded(drawing(9)), docs=docs, reverse_image_url=site.url)
    assert sources(run.image_search(image="image_1")) == ["birds/barnOwl.png", ""]
    read, read_file = [], pictures.read_image_file
    monkeypatch.setattr(
        pictures, "read_image_file", lambda path, name: read.append(name) or read_file(path, name)
    )
    assert run.image_search(image="image_2").status == "empty"
    drawing(9).resize((640, 480)).save(docs / "birds/barnOwl.png")
    assert run.image_search(image="image_1").status == "empty"
    assert sources(run.image_search(image="image_2"))[0] == "birds/barnOwl.png"
    assert (read, site.requests) == (["birds/barnOwl.png"], [])


def test_images_in_messages(start_run, site, docs, monkeypatch):
    site.pages["/a"] = PHOTO
    run = start_run(PHOTO, allow_host=site.host)
    url, path = f"{site.url}/a", docs / "4.png"
    for address in (url, f"data:image/jpeg;base64,{base64.b64encode(PHOTO).decode()}"):
        assert [load_image(run.store, address, run.settings)] == run.scope.images
    monkeypatch.setattr(download, "MAX_IMAGE_MB", 0.001)
    for address, changes, cause in (
        (str(path), {}, "http or https URL"),
        (path.as_uri(), {}, "http or https URL"),
        ("data:image/png;base64,A", {}, "base64"),
        (url, {"allow_host": ()}, "private address"),
        (url, {"docs": docs}, "web is off"),
        (url, {}, "larger than"),
    ):
        with pytest.raises(InputError, match=cause):
            load_image(run.store, address, run.settings.changed(**changes))
