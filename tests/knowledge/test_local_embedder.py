import json

import numpy as np
import pytest

from expseek.errors import ServiceError
from expseek.knowledge import Experience, KnowledgeBase
from expseek.settings import Settings
from tests.knowledge.support import run, triplet
from tests.support.loopback import Response

CHINESE = [
    "当图片中的文字太小时，先裁剪并放大再阅读。",
    "当搜索没有结果时，换用更短的关键词。",
    "回答日期之前，核对年份是否与问题一致。",
]


def test_starters_are_found_by_meaning(knowledge):
    best = knowledge.snapshot().search("my query returned zero hits", "process")[0]
    assert best.entry.topic == "Empty search results"


def test_english_cosines_are_the_models_own(knowledge):
    from expseek.knowledge.embedder import _load

    texts = ["Check the café's opening year: 1998!", "When did the restaurant open?"]
    ours = knowledge.embed(texts)
    plain = np.array(list(_load("Xenova/all-MiniLM-L6-v2").embed(texts)))
    assert ours[0] @ ours[1] == pytest.approx(plain[0] @ plain[1], abs=1e-5)


def test_any_text_gets_a_unit_vector(knowledge):
    texts = ["", "?!", "🙂", "字", "nul\x00 \ud800", "word " * 5000, "Tesla 的专利", "Привет"]
    assert np.linalg.norm(knowledge.embed(texts), axis=1) == pytest.approx(1, abs=1e-5)


def test_a_chinese_entry_is_found_by_a_chinese_query(knowledge):
    entries = [Experience(action=text) for text in CHINESE]
    knowledge.commit("Add", entries)
    for query, entry in zip(["文字太小", "搜索没有结果怎么办", "年份"], entries, strict=True):
        assert knowledge.snapshot().search(query)[0].entry == entry


@pytest.mark.parametrize(
    "texts",
    [
        CHINESE,
        [triplet(text[1:5], guidance=text).text for text in CHINESE],
        ["Обрежьте и увеличьте мелкий текст.", "Проверьте год перед ответом."],
    ],
)
def test_distinct_entries_in_other_scripts_do_not_look_alike(knowledge, texts):
    vectors = knowledge.embed(texts)
    assert np.triu(vectors @ vectors.T, 1).max() < 0.35


def test_chinese_questions_find_their_paragraphs(knowledge, shared_data):
    articles = sorted((shared_data / "xquad" / "docs-zh").iterdir())
    paragraphs = [p for file in articles for p in file.read_text("utf-8").split("\n\n")[1:]]
    lines = (shared_data / "xquad" / "zh.jsonl").read_text("utf-8").splitlines()
    tasks = [json.loads(line) for line in lines]
    knowledge.commit("Add", [Experience(action=paragraph) for paragraph in paragraphs])
    snapshot = knowledge.snapshot()
    hits = [
        task["answer"] in snapshot.search(task["question"], "experience", 1)[0].entry.text
        for task in tasks
    ]
    assert np.mean(hits) > 0.8


def test_once_cached_the_model_loads_quietly_and_offline(knowledge, serve, monkeypatch):
    knowledge.embed(["download it"])
    hub = serve(lambda _: Response(status=404))
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    assert run("print(knowledge.embed(['text']).shape)") == "(1, 1408)"
    assert hub.requests == []


def test_an_unknown_local_model_names_the_option():
    with pytest.raises(ServiceError, match=r"--embedding-model.*'nobody/nothing'"):
        KnowledgeBase(Settings(embedding_model="local:nobody/nothing")).embed(["text"])


def test_a_failed_download_is_one_line_that_names_the_option(serve, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_ENDPOINT", serve(lambda _: Response(status=404)).url)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    code = """
        from expseek.errors import ServiceError
        try:
            knowledge.embed(["text"])
        except ServiceError as error:
            print(error)
    """
    (line,) = run(code).splitlines()
    assert line.startswith("could not load the embedder") and line.endswith("--embedding-model")
