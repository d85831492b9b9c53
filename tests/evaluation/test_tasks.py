import json
from datetime import datetime
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from expseek.errors import InputError
from expseek.evaluation.task_rows import MAX_MEGABYTES
from expseek.evaluation.tasks import Task, read_tasks

CLEAN = [Task("1", "When, exactly?", ("1996",)), Task("2", "Ships at the café?", ("0",))]
ROWS = [{"question": task.question, "answer": task.answers[0]} for task in CLEAN]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
TABLE = 'question,answer\n"When, exactly?",1996\nShips at the café?,0\n'


def read(name, text):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_tasks(Path(name))


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def read_workbook(book):
    book.save("tasks.xlsx")
    return read_tasks(Path("tasks.xlsx"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.jsonl", LINES),
        ("t.jsonl", "\ufeff// mine\r\n\r\n" + LINES.replace("\n", "\r\n\r\n")),
        ("t.jsonl", LINES.replace('"1996"', "1996.0").replace('"0"', "0")),
        ("t.jsonl", LINES.replace("question", "Question").replace("answer", "Final answer")),
        ("t.jsonl", LINES.replace("question", "problem").replace("answer", "solution")),
        ("t.jsonl", LINES.replace("}", ', "solution": "working", "info": {"a": 1}}')),
        ("t.jsonl", LINES.replace('"1996"', '{"text": ["1996", "1996"]}')),
        ("t.json", LINES),
        ("t.json", f"```json\n{json.dumps(ROWS, indent=2)}\n```\n"),
        ("t.json", json.dumps({"version": 1, "questions": ROWS})),
        ("t.csv", TABLE),
        ("T.CSV", "\ufeff" + TABLE.replace("question,answer", " QUESTION , Final_Answer ,")),
        ("t.csv", f"Questions\n\n,\n{TABLE}\n,\nTotal,1996\n"),
        ("t.csv", TABLE.replace("\n", "\r").replace("é", "e\u0301")),
        ("t.csv", "sep=;\nanswer;level;prompt\n1996;1;When, exactly?\n0;2;Ships at the café?"),
        ("t.md", "|question|answer|\n|---| :-: |\n|When, exactly?|1996|\n|Ships at the café?|0|"),
        ("t.csv", TABLE.replace("answer", "Reference answer")),
        ("t.tsv", "question\tanswer\nWhen, exactly?\t['1996']\nShips at the café?\t[0]\n"),
    ],
)
def test_messy_files_read_like_clean_ones(name, text):
    assert read(name, text) == CLEAN


def test_a_markdown_table_is_read_by_markdowns_rules():
    header = "# Quiz\n\n| Question | Answer |\n|---|---|\n"
    rows = '| "Tern" is what? | "A ferry" |\n| What is 4 \\| 1? | 5 |\n\nThat is all.\n'
    assert read("t.md", header + rows) == [
        Task("1", '"Tern" is what?', ('"A ferry"',)),
        Task("2", "What is 4 | 1?", ("5",)),
    ]
    assert read("t.md", "| question |\n| --- |\n| Who? |\n") == [Task("1", "Who?")]
    with pytest.raises(InputError, match="line 5: 3 cells under a header of 2"):
        read("t.md", header + "| What is 4 | 1? | 5 |\n")


def test_a_workbook_with_a_title_and_other_sheets():
    rows = [["Quiz"], [], [None, "Question", "Answer"], [None, "When, exactly?", 1996.0], []]
    rows.append([None, "Ships at the café?", 0])
    assert read_workbook(workbook(notes=[["Read me"]], tasks=rows)) == CLEAN


@pytest.mark.parametrize(
    ("value", "number_format", "answer"),
    [
        (datetime(2024, 11, 29), "dd/mm/yyyy", "2024-11-29"),
        (datetime(2024, 11, 29, 9, 30), "dd/mm/yyyy hh:mm", "2024-11-29 09:30"),
        (0.07, "0%", "7%"),
        (7, "000", "007"),
        (0.1 + 0.2, "General", "0.3"),
        (0.00001, "General", "0.00001"),
        (False, "General", "false"),
    ],
)
def test_cells_are_read_as_they_are_meant(value, number_format, answer):
    book = workbook(tasks=[["question", "answer"], ["What?", value]])
    book["tasks"]["B2"].number_format = number_format
    assert read_workbook(book)[0].answers == (answer,)


@pytest.mark.parametrize(
    "cell",
    [
        """["Tern", "O'Neil, A"]""",
        """['Tern', "O'Neil, A",]""",
        """['Tern' "O'Neil, A"]""",  # As pandas writes an array.
        """["Tern"; "O'Neil, A"]""",
        "[“Tern”, “O'Neil, A”]",
    ],
)
def test_a_list_in_a_cell(cell):
    assert read("t.tsv", f"question\tanswer\nWho?\t{cell}")[0].answers == ("Tern", "O'Neil, A")


def test_one_column_of_questions_keeps_its_commas():
    assert read("t.csv", "question\nWhen, exactly?\n") == [Task("1", "When, exactly?")]


def test_ids_are_unique_and_images_are_beside_the_file(tmp_path):
    rows = [
        {"doc_id": 7, "problem": "<image> Who?", "solution": ["A", "B"], "images": ["i\\a.png"]},
        {"task_id": "7", "Question": "What?", "Final answer": "C", "file_name": "b.jpg"},
        {"Question": "Why?", "Final answer": "[1, 2]", "file_name": "sheet.xlsx"},
    ]
    (tmp_path / "set").mkdir()
    assert read("set/t.json", json.dumps(rows)) == [
        Task("7", "<image> Who?", ("A", "B"), (tmp_path / "set/i/a.png",)),
        Task("7#2", "What?", ("C",), (tmp_path / "set/b.jpg",)),
        Task("3", "Why?", ("[1, 2]",)),
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", TABLE + "When, then?,1997\n", "t.csv, line 4: 3 cells under a header of 2"),
        ("t.csv", TABLE + '"Open,1\nNext,2\n', "t.csv, line 4: a quotation mark is not closed"),
        ("t.csv", TABLE + "\nWho?,\n", "t.csv, line 5: no answer"),
        ("t.csv", TABLE + ",3\n", "t.csv, line 4: the question is missing"),
        ("t.csv", "question,answer,Answer\nWho?,a,b", "line 2: 'answer' and 'Answer' both give"),
        ("t.tsv", "question\tanswer\nWho?\t['Ada', Bo]", "line 2: cannot read the list"),
        ("t.csv", "Who?,Ada\n", "t.csv, line 1: no header with a question column"),
        ("t.csv", TABLE.encode("cp1252"), "t.csv, line 3: not UTF-8"),
        ("t.csv", "question,answer\n", "t.csv holds no tasks"),
        ("t.jsonl", "", "t.jsonl holds no tasks"),
        ("t.jsonl", LINES + '{"question": "Wh', "t.jsonl, line 3: not valid JSON"),
        ("t.jsonl", LINES + '{"text": "Who?"}', "t.jsonl, line 3: the question is missing"),
        ("t.jsonl", LINES + "7", "t.jsonl, line 3: expected an object"),
        ("t.json", json.dumps(ROWS)[:-1], "the list is cut off"),
        ("t.json", json.dumps({"train": ROWS, "test": ROWS}), "'train' and 'test' each hold"),
        ("t.json", '[\n{"question": "Who?", "answer": {"a": 1}}]', "line 2, 'answer': expected"),
        ("t.xlsx", b"PK\x03\x04 cut", "t.xlsx is not a readable .xlsx workbook"),
    ],
)
def test_an_ambiguous_file_names_the_place_and_the_cause(name, text, message):
    with pytest.raises(InputError, match=message):
        read(name, text)


def test_ambiguous_workbooks():
    rows = [["question", "answer"], ["Who?", "Ada"]]
    with pytest.raises(InputError, match="'train' and 'test' each hold tasks"):
        read_workbook(workbook(train=rows, test=rows))
    with pytest.raises(InputError, match="sheet 'train', row 3: no answer"):
        read_workbook(workbook(train=[*rows, ["Why?", "#N/A"]]))


def test_missing_and_oversized_files():
    with pytest.raises(InputError, match=r"cannot read big\.csv"):
        read_tasks(Path("big.csv"))
    with Path("big.csv").open("wb") as file:
        file.truncate(MAX_MEGABYTES * 1_000_000 + 1)
    with pytest.raises(InputError, match="more than 100 MB"):
        read_tasks(Path("big.csv"))


def test_public_task_files(shared_data):
    tasks = read_tasks(shared_data / "xquad" / "train.jsonl")
    assert (len(tasks), tasks[0].id, tasks[0].answers) == (
        432,
        "5727515f708984140094dc12",
        ("1996",),
    )


SPANS = {"text": ["Tern", "MV Tern", "Tern"], "answer_start": [4, 1, 4]}
NAMED = {"aliases": ["MV Tern"], "normalized_aliases": ["mv tern"], "value": "Tern", "type": "Name"}
PUBLISHED = [
    {"answer": "Tern", "answer_aliases": ["MV Tern"], "steps": [{"question": "A?", "answer": "B"}]},
    {"answer": NAMED},
    {"Answer": {"Aliases": ["MV Tern", "Tern"], "Value": "Tern"}},
    {"answers": SPANS},
    {"answers": [{"text": "Tern", "answer_start": 4}, {"text": "MV Tern", "answer_start": 1}]},
    {"answers.text": SPANS["text"], "answers.answer_start": SPANS["answer_start"]},
    {"true_answer": ["Tern", "MV Tern"], "false_answer": "Gull"},
    {"possible_answers": '["Tern", "MV Tern"]'},
]


def parquet(rows, **options):
    table = pa.Table.from_pylist(rows) if isinstance(rows, list) else pa.table(rows)
    pq.write_table(table, "t.parquet", **options)
    return read_tasks("t.parquet")


@pytest.mark.parametrize("columns", PUBLISHED)
def test_published_answers_in_every_format(columns):
    row, tasks = {"question": "Which?", **columns}, [Task("1", "Which?", ("Tern", "MV Tern"))]
    assert read("t.jsonl", json.dumps(row)) == tasks
    assert read("t.json", json.dumps({"Data": [row], "Version": 1.0})) == tasks
    assert parquet([row]) == tasks
    assert read("t.tsv", "\t".join(row) + "\n" + "\t".join(map(str, row.values()))) == tasks


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        ("She has 3 * 4 = <<3*4=12>>12 eggs.\n#### 12", "12"),
        ("So it is lost. #### -1,200\r\n", "-1,200"),
        ("Halving gives $\\boxed{\\frac{1}{2}}$.", "\\frac{1}{2}"),
        ("$\\boxed{1}$ and $\\boxed{2}$", None),
        ("#### Steps\nOpen the valve.", None),
        ("Card ####-1234 or C####", "Card ####-1234 or C####"),
        (
            "{'text': array(['an array(1)'], dtype=object), 'at': array([5], dtype=int32)}",
            "an array(1)",
        ),
        ('{"port": 5432}', None),
    ],
)
def test_the_result_is_taken_from_what_surrounds_it(written, answer):
    [task] = read("t.jsonl", json.dumps({"question": "What?", "answer": written}))
    assert task.answers == (answer or written,)


def test_nested_questions_and_those_marked_unanswerable(caplog):
    asked = {"id": "a", "question": "Which?", "answers": [{"text": "Tern", "answer_start": 0}]}
    unknown = {"id": "b", "question": "Why?", "answers": [], "is_impossible": True}
    paragraphs = [{"context": "Tern.", "qas": qas} for qas in ([], [asked, unknown])]
    articles = [{"title": "None", "paragraphs": []}, {"title": "Ferries", "paragraphs": paragraphs}]
    tasks = [Task("a", "Which?", ("Tern",))]
    assert read("t.json", json.dumps({"version": "v2.0", "data": articles})) == tasks
    flat = [asked | {"answers": {"text": ["Tern"]}}, {"question": "Why?", "answers": {"text": []}}]
    assert parquet(flat) == tasks
    assert caplog.text.count("marks as unanswerable: 1") == 2
    del unknown["is_impossible"]
    with pytest.raises(InputError, match="item 2 of 'paragraphs', item 2 of 'qas': no answer"):
        read("t.json", json.dumps({"data": articles}))


def test_images_named_from_above_the_files_folder(tmp_path, monkeypatch):
    for name in ("Set/data/1.png", "Set/data/2.png", "Set/Set/data/2.png", "3.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    row = {"problem": "Who?", "images": ["Set/data/1.png", "Set/data/2.png", "3.png"]}
    found = tuple(tmp_path / "Set" / name for name in ("data/1.png", "Set/data/2.png", "3.png"))
    assert read("Set/val.json", json.dumps([row]))[0].images == found
    monkeypatch.chdir("Set")
    assert read_tasks("val.json")[0].images == found


def test_parquet_reads_like_a_clean_file():
    assert parquet(ROWS, row_group_size=1) == CLEAN
    questions = pa.array([task.question for task in CLEAN]).dictionary_encode()
    assert parquet({"question": questions, "answer": [1996.0, 0], "page": [b"\xff"] * 2}) == CLEAN
    with pytest.raises(InputError, match=r"cut\.parquet is not a readable Parquet file"):
        read("cut.parquet", Path("t.parquet").read_bytes()[:-20])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"text": ["Who?"]}, "no header with a question column"),
        ({"question": ["Who?", "Why?"], "answer": ["Ada", None]}, "row 2: no answer"),
        ({"question": ["Who?"], "image": [{"bytes": b"\x89PNG", "path": "a.png"}]}, "is embedded"),
        ({"question": ["Who?"] * 250_001}, "more than 250,000 rows"),
        ({"question": pa.DictionaryArray.from_arrays([0] * 200_000, ["a" * 10**6])}, "100 MB"),
    ],
)
def test_parquet_that_is_refused(columns, message):
    with pytest.raises(InputError, match=message):
        parquet(columns)


def test_choices_follow_the_question_and_count_by_letter_or_text(tmp_path):
    path = tmp_path / "choices.jsonl"
    row = {"question": "Which ferry?", "choices": ["Gull", "Tern"]}
    path.write_text("\n".join(json.dumps(row | {"answer": gold}) for gold in ("B", "Tern")))
    for task in read_tasks(path):
        assert task.question == "Which ferry?\nA. Gull\nB. Tern"
        assert set(task.answers) == {"B", "Tern"}
    path.write_text(json.dumps(row | {"answer": 1}))
    with pytest.raises(InputError, match="from 0 or from 1"):
        read_tasks(path)
