from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from expseek.tools import sandbox_available
from tests.support.runs import by_turn
from tests.support.scripted import answer, call
from tests.tools.pictures import decoded, drawing, encoded

pytestmark = pytest.mark.skipif(not sandbox_available(), reason="no sandbox can start here")

PICTURE = drawing(1, (1600, 1200))


def test_printed_text_values_and_errors(start_run):
    run = start_run()
    assert run.python("x = 6").content == "The code ran and printed nothing."
    done = run.python("```python\nimport numpy as np\nprint('é')\nint(np.arange(x).sum())\n```")
    assert (done.content, done.status, done.images) == ("é\n15", "ok", [])
    failed = run.python("print('a' * 5000)\nx / 0")
    assert failed.status == "error"
    assert failed.content.endswith("line 2: x / 0\nZeroDivisionError: division by zero")
    for code, cause in (("x = (", "SyntaxError"), ("input()", "EOFError"), (" ", "is empty")):
        assert cause in run.python(code).content
    assert run.python("print('\\0'); exit()").status == "ok"
    assert run.python(f"  padding = '{'a' * 200_000}'\n  x").content == "6"


def test_a_long_value_is_cut_like_printed_text(start_run):
    run = start_run()
    value = run.python("print('first'); list(range(5000))").content
    assert value == run.python("print('first'); print(list(range(5000)))").content
    assert "28,896 characters" in value
    assert value.endswith("4999]")


def test_variables_and_files_belong_to_one_run(start_run):
    runs = [start_run() for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: runs[n].python(f"x = {n}; open('{n}', 'w').close()"), range(3)))
    seen = [run.python("import os; x, os.listdir()").content for run in runs]
    assert seen == ["(0, ['0'])", "(1, ['1'])", "(2, ['2'])"]
    assert start_run().python("x").content.endswith("NameError: name 'x' is not defined")


@pytest.mark.parametrize(
    ("command", "lines", "told"),
    [
        (["fork", "--at", 1], None, [False, False, False]),
        (["fork", "--at", 2], None, [False, True, False]),
        (["resume"], 3, [False, False, False]),
        (["resume"], 5, [False, True, False]),
    ],
)
def test_a_continued_run_is_told_once_if_it_lost_variables(
    scripted, cli, home, command, lines, told
):
    def tellings(result):
        return ["variables and files are gone" in s["observation"] for s in result["steps"][1:4]]

    codes = [call("run_python", code=code) for code in ("x = 6", "'x' in dir()", "1 + 1")]
    scripted(by_turn(call("run_python", code=""), *codes, answer("6")))
    first = cli("ask", "What is x?", "--trigger", "never", "--json").json
    assert tellings(first) == [False, False, False]
    path = home / "traces" / f"{first['run_id']}.jsonl"
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:lines]))
    assert tellings(cli(*command, first["run_id"], "--json").json) == told


def test_a_call_outside_a_run_keeps_nothing(start_run):
    tool = start_run().by_name["run_python"]
    assert tool.invoke({"code": "x = 1; x"}) == "1"
    assert "NameError" in tool.invoke({"code": "x"})


def test_code_gets_the_original_and_the_model_gets_what_it_makes(start_run):
    run = start_run(encoded(PICTURE))
    cropped = run.python("print(image_1.size); image_1.crop((500, 400, 600, 450))")
    assert cropped.content == "(1600, 1200)\nimage_2 (100x50): shown"
    [crop] = cropped.images
    expected = PICTURE.crop((500, 400, 600, 450))
    assert decoded(run.store.data_url(crop)).tobytes() == expected.tobytes()
    several = run.python(
        "image_2.rotate(90, expand=True).show(); display(image_2.resize((8, 4)), 'text')\n"
        "from PIL import Image; Image.open('image_1.png').reduce(8).save('small.jpg')"
    )
    assert several.content.splitlines() == [
        "text",
        "image_3 (50x100): shown",
        "image_4 (8x4): shown",
        "image_5 (200x150): small.jpg",
    ]
    assert run.scope.images[1:] == [crop, *several.images]
    assert run.python("image_5.size").images == []
    again = run.python("image_2.save('same.png'); image_2")
    assert (again.content, again.images) == ("image_2 (100x50): shown", [crop])


def test_only_a_few_sound_images_come_back(start_run):
    run = start_run(encoded(drawing(1)))
    many = run.python("for n in range(1, 50): display(image_1.resize((n, n)))")
    assert [run.store.size(image)[0] for image in many.images] == [1, 2, 3, 4]
    assert many.content.endswith("Only the first 4 images are shown.")
    spoilt = run.python("open('image_1.png', 'w').write('no')")
    assert (spoilt.images, "image_1.png: it is not a JPEG" in spoilt.content) == ([], True)
    with Image.open(run.store.original(run.scope.images[0])) as original:
        assert original.tobytes() == drawing(1).tobytes()


def test_each_figure_comes_back_once(start_run):
    run = start_run()
    plotted = run.python(
        "import matplotlib.pyplot as plt\n"
        "plt.figure(); plt.plot([1, 2]); plt.show()\n"
        "plt.figure(); plt.plot([2, 1]); plt.savefig('down.png'); plt.show()\n"
        "plt.figure(); plt.plot([1, 1]); print('done')"
    )
    origins = [line.rpartition(" ")[2] for line in plotted.content.splitlines()]
    assert (origins, len(plotted.images)) == (["done", "shown", "shown", "shown"], 3)
    assert run.python("1").images == []
    for code, count in (
        ("plt.plot([1, 2]); plt.savefig('a.png'); plt.title('More'); plt.draw(); plt.show()", 2),
        ("import os; plt.plot([3, 1]); plt.savefig('b.png'); os.remove('b.png'); plt.show()", 1),
        ("for n in range(3): plt.plot([n, 9]); plt.savefig('c.jpg', dpi=50); plt.show()", 3),
        ("plt.plot([4, 1]); plt.savefig('d.png', bbox_inches='tight', transparent=True)", 1),
        ("plt.plot([5, 1]); exit()", 1),
        ("plt.plot([6, 1]); 1 / 0", 0),
        ("1", 0),
    ):
        assert len(run.python(code).images) == count, code
