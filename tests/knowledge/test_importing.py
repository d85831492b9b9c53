import json
from pathlib import Path

import pytest

from expseek.errors import InputError, ServiceError
from expseek.knowledge import ImportSummary, KnowledgeBase, Triplet, import_file
from expseek.settings import Settings
from tests.knowledge import support
from tests.support.loopback import Response

BAND = support.BAND.model_dump()
SAMPLE = Path(__file__).with_name("bank.json")
TEXT = SAMPLE.read_text("utf-8")


def test_the_authors_banks_import_whole(hosted, shared_data):
    file = shared_data / "banks" / "EXP-KB.json"
    assert import_file(hosted, file) == ImportSummary(1, 64, 0)
    snapshot, banks = hosted.snapshot(), json.loads(file.read_bytes())
    for kind, name in (("process", "process_exp"), ("answer", "final_exp")):
        expected = [
            (topic, item["behavior"], item["mistake"], item["guidance"])
            for topic, items in banks[name].items()
            if topic != "label_pool"
            for item in items
        ]
        found = [(t.topic, t.behaviour, t.mistake, t.guidance) for t in support.own(snapshot, kind)]
        assert found == expected
    published = snapshot.as_published()
    assert (len(published.topics("process")), len(published.topics("answer"))) == (35, 12)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_imports_however_it_was_saved(hosted, tmp_path, encoding):
    file = tmp_path / "bank.json"
    file.write_text(TEXT, encoding, newline="\r\n")
    assert import_file(hosted, file) == ImportSummary(1, 4, 0)
    assert hosted.snapshot().triplets("process", "语言不符", 9) == [
        Triplet(
            kind="process",
            topic="语言不符",
            behaviour="只用英文搜索。",
            mistake="来源是中文的。",
            guidance="改用中文关键词。",
            origin="imported",
        )
    ]


def test_a_file_with_banks_and_experiences_imports_whole(hosted):
    Path("both.json").write_text(json.dumps(json.loads(TEXT) | {"experiences": {"E0": "a"}}))
    assert import_file(hosted, "both.json").added == 5


def test_a_list_may_be_empty_and_null_is_a_field_left_out(hosted):
    Path("list.json").write_text("[]")
    assert import_file(hosted, "list.json") == ImportSummary(0)
    Path("list.json").write_text('[{"kind": "experience", "condition": null, "action": "a"}]')
    import_file(hosted, "list.json")
    assert [entry.text for entry in hosted.snapshot().entries("experience")] == ["a"]


def test_an_import_that_its_embedder_cuts_short_goes_on_from_there(serve):
    def embed(request):
        return Response(status=401) if len(server.requests) == 34 else support.embeddings(request)

    server = serve(embed)
    knowledge = KnowledgeBase(Settings(embedding_model="random", embedding_base_url=server.url))
    Path("many.json").write_text(json.dumps({"experiences": [f"tip {n}" for n in range(1100)]}))
    with pytest.raises(ServiceError):
        import_file(knowledge, "many.json")
    assert knowledge.snapshot().revision == 0
    assert import_file(knowledge, "many.json").added == 1100
    assert support.embedded(server).count("tip 0") == 1


def test_importing_again_changes_nothing_not_even_an_edit(hosted):
    import_file(hosted, SAMPLE)
    assert import_file(hosted, SAMPLE) == ImportSummary(1, 0, 4)
    edited = hosted.snapshot().entries("answer")[0].model_copy(update={"guidance": "Convert."})
    hosted.commit("Edit", [edited])
    assert import_file(hosted, SAMPLE) == ImportSummary(2, unchanged=3, kept=1)
    assert support.own(hosted.snapshot(), "answer") == [edited]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (f"```json\n{TEXT}```", "line 1, column 1 .*found '```json'.*no code fence"),
        ('{"E0": "a",\n}', "not valid JSON at line [12].*comma before a closing bracket"),
        ('[{"kind": "experience", "action": "a", "note": "b"}]', "entry 1: .* no field 'note'"),
        (TEXT[:-9], "not valid JSON.*line 1[67]"),
        ("[" * 100_000, "not valid JSON"),
        (TEXT.encode("gb18030"), "save it as UTF-8"),
        (json.dumps([BAND, BAND | {"upper": 0.9}]), "entry 2: entry 1 is a band for the same"),
        (json.dumps([BAND | {"lower": None}]), "entry 1: a usable band needs"),
        (json.dumps([BAND | {"model": "\ud800"}]), "entry 1: .*surrogate"),
        (json.dumps([BAND | {"report": {"note": "\ud800"}}]), "entry 1: .*surrogate"),
        ('{"kind": "experience", "action": "a"}', "process_exp and final_exp.*a list of entries"),
        ('{"final_exp": []}', "final_exp: expected an object"),
        ('{"final_exp": {"Unit": "text"}}', "topic 'Unit': expected"),
        ('{"final_exp": {" ": []}}', "topic ' ': expected"),
        ('{"final_exp": {"Unit": [3]}}', "topic 'Unit', entry 1: expected an object"),
        (TEXT.replace("final_exp", "finalexp"), "a bank named 'finalexp'"),
        (TEXT.replace('"语言不符": ', '"Vague query": '), "'Vague query' appears twice"),
        (TEXT.replace('"Add the year."', "null"), "'Vague query', entry 2: 'guidance'"),
        (TEXT.replace("Check the unit.", " "), "final_exp, topic 'Wrong unit', entry 1"),
        ('{"final_exp": {"label_pool": [{"behavior": "a"}]}}', "'label_pool', entry 1"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_malformed_file_is_named_and_changes_nothing(knowledge, tmp_path, home, content, message):
    file = tmp_path / "bank.json"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=rf"bank\.json: .*{message}"):
        import_file(knowledge, file)
    assert not home.exists()


def test_a_path_that_cannot_be_imported(knowledge, tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(50_000_001)
    causes = {"huge.json": "50 MB", "absent.json": "No such", ".": "directory", "a.zip": "unpack"}
    for name, message in causes.items():
        with pytest.raises(InputError, match=message):
            import_file(knowledge, name)
