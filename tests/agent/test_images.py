import base64
import io
import json
import pickle
import random
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from PIL import Image, ImageDraw

from expseek import create_graph
from expseek.tools import sandbox_available
from tests.support.runs import by_turn
from tests.support.school import Teacher, own
from tests.support.scripted import answer, call, prompt_of, refusal

needs_sandbox = pytest.mark.skipif(not sandbox_available(), reason="no sandbox on this system")
THREAD = {"configurable": {"thread_id": "1"}}


def images_in(body):
    blocks = [b for m in body["messages"] if isinstance(m["content"], list) for b in m["content"]]
    urls = [block["image_url"]["url"] for block in blocks if block["type"] == "image_url"]
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


def noise_png():
    file = io.BytesIO()
    Image.frombytes("RGB", (300, 300), random.Random(0).randbytes(270_000)).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def asking(block):
    return {"messages": [("user", [{"type": "text", "text": "What is it?"}, block])]}


@needs_sandbox
def test_the_model_gets_a_photo_upright_and_scaled_and_code_gets_it_whole(scripted, cli):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (4000, 3000), "red").save("photo.jpg", exif=exif)
    script = scripted([call("run_python", code="print(image_1.size)"), answer("red")])
    result = cli("ask", "What colour is <image> here?", "--image", "photo.jpg", "--json").json
    (shown,) = images_in(script.bodies["agent"][0])
    assert shown.height > shown.width
    assert shown.width * shown.height < 1_300_000
    texts = [block.get("text") for block in script.bodies["agent"][0]["messages"][1]["content"]]
    assert texts == ["What colour is [image_1]", None, " here?"]
    assert "(3000, 4000)" in result["steps"][0]["observation"]


@pytest.mark.parametrize(
    "block",
    [
        lambda data: {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
        lambda data: {"type": "image", "base64": data, "mime_type": "image/png"},
        lambda data: {
            "type": "image",
            "source_type": "base64",
            "data": data,
            "mime_type": "image/png",
        },
    ],
)
def test_an_image_block_is_stored_once_and_seen_in_later_turns(scripted, block):
    script = scripted([*(call(query=f"Tarnholm {n}") for n in range(8)), answer("noise")])
    saver, data = InMemorySaver(), noise_png()
    graph = create_graph(checkpointer=saver)
    graph.invoke(asking(block(data)), THREAD)
    graph.invoke({"messages": [("user", "Are you sure?")]}, THREAD)
    assert all(len(images_in(body)) == 1 for body in script.bodies["agent"])
    assert pickle.dumps([dict(saver.blobs), dict(saver.writes)]).count(data[:200].encode()) <= 3


def test_a_host_keeps_its_own_image_message(scripted):
    scripted([answer("noise")])
    host = StateGraph(MessagesState).add_node("x", create_graph()).add_edge(START, "x").compile()
    block = {"type": "image", "base64": noise_png(), "mime_type": "image/png"}
    assert host.invoke(asking(block))["messages"][0].content[1] == block


def test_a_corrupt_image_is_refused_before_any_call(scripted, cli):
    script = scripted([answer("?")])
    Path("broken.png").write_bytes(base64.b64decode(noise_png())[:999])
    outcome = cli("ask", "What is it?", "--image", "broken.png")
    assert (outcome.code, script.bodies["agent"]) == (2, [])
    assert "broken.png" in outcome.err


def blind(reply):
    return lambda body: refusal(500, "image input is not supported") if images_in(body) else reply


def test_a_model_without_vision_is_named_as_the_cause(scripted, cli):
    script = scripted(blind(answer("?")))
    Image.new("RGB", (9, 9)).save("dot.png")
    outcome = cli("ask", "What is it?", "--image", "dot.png")
    assert (outcome.code, len(script.bodies["agent"])) == (1, 1)
    assert "does not accept images" in outcome.err


@needs_sandbox
def test_a_model_without_vision_goes_on_without_its_own_plot(scripted, cli):
    code = "from PIL import Image\nprint(6 * 7)\nImage.new('RGB', (9, 9))"
    scripted(blind(by_turn(call("run_python", code=code), answer("42"))))
    result = cli("ask", "What is six times seven?", "--json").json
    assert (result["answer"], len(result["steps"][0]["images"])) == ("42", 1)


def draw_task(name, word, turned):
    picture = Image.new("RGB", (1600, 1200), "white")
    ImageDraw.Draw(picture).text((20, 20), word, "black", font_size=14)
    (picture.rotate(180) if turned else picture).save(name)
    return {
        "problem": f"<image> What does the {name[:-4]} say?",
        "solution": word,
        "images": [name],
    }


@needs_sandbox
def test_image_tasks_become_knowledge_that_briefs_a_new_task(scripted, cli):
    """The scripted agent can read only an upright, enlarged crop: dark pixels in its corner."""
    words = {"sign": "HARBOUR", "label": "GRANITE", "plaque": "PUFFIN"}

    def agent(body):
        prompt, seen = prompt_of(body), images_in(body)
        if len(seen) == 1 and (body["seed"] % 2 or "enlarge it" in prompt):
            turn = ".rotate(180)" if "label" in prompt else ""
            return call(
                "run_python", code=f"image_1{turn}.crop((0, 0, 120, 60)).resize((480, 240))"
            )
        legible = seen[-1].size == (480, 240) and seen[-1].convert("L").getextrema()[0] < 99
        return answer(next(w for name, w in words.items() if name in prompt) if legible else "blur")

    tip = {"condition": "When text is tiny or turned", "action": "Rotate, crop and enlarge it."}
    teacher = Teacher(
        critique={"operations": [{"op": "add", **tip}]},
        subtasks={"subtasks": ["read tiny text in an image", "report it"]},
        adapt=lambda prompt: {
            "tips": [{"number": 1, "text": tip["action"]}] * (tip["action"] in prompt),
            "workflow": "",
        },
    )
    scripted(agent, teacher)
    tasks = [draw_task("sign.png", "HARBOUR", False), draw_task("label.png", "GRANITE", True)]
    Path("tasks.json").write_text(json.dumps(tasks))
    report = cli("learn", "tasks.json", "--rollouts", 4, "--only", "skills", "--json").json
    assert report["runs"]["right"] > 0 < report["runs"]["wrong"]
    grounded = [len(images_in(body)) for name, _, body in teacher.asked if name == "summary"]
    assert set(grounded) == {1, 2}
    assert all(images_in(body) for name, _, body in teacher.asked if name != "review")

    draw_task("plaque.png", "PUFFIN", False)
    result = cli(
        "ask", "What does the plaque say?", "--image", "plaque.png", "--seed", 0, "--json"
    ).json
    assert result["briefing"]["used"] == [own(cli, "experience")[0]["id"]]
    assert (result["briefing"]["text"], result["answer"]) == (f"- {tip['action']}", "PUFFIN")
