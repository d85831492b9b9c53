"""One home publishes to a real Chroma server, and others read."""

import logging
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from expseek.distributed.chroma_server import ChromaServer
from expseek.errors import InputError, ServiceError
from expseek.knowledge import KnowledgeBase, control
from expseek.settings import Settings
from tests.knowledge.support import BAND, embeddings, lessons, skill, triplet
from tests.support.loopback import Response
from tests.support.served import chroma_run


@pytest.fixture
def chroma(endpoint, tmp_path):
    with chroma_run(tmp_path / "chroma") as url:
        yield url


@pytest.fixture
def at(chroma, tmp_path):
    return lambda name, **changes: KnowledgeBase(
        Settings(**{"home": tmp_path / name, "chroma_url": chroma, **changes})
    )


def test_a_reader_has_every_revision_whole_with_its_calibrations(
    at, chroma, cli, tmp_path, assert_exact
):
    learner, reader = at("learner"), at("reader")
    assert reader.snapshot().revision == 0
    tips = lessons(600)
    learner.commit("First", [*tips, triplet("日付"), skill("dates"), BAND])
    first = reader.snapshot()
    edited = tips[0].model_copy(update={"action": "reworded"})
    learner.commit("Second", [edited, *lessons(5, "new")], [BAND.id, *(t.id for t in tips[1:550])])

    for seen in (first, reader.snapshot(), at("late").snapshot(1)):
        written = learner.snapshot(seen.revision)
        assert (seen.token, seen.entries()) == (written.token, written.entries())
        assert seen.calibrations() == written.calibrations()
        assert seen.topics("process") == ["日付", *learner.snapshot(0).topics("process")]
        for kind in (None, "experience", "process", "answer"):
            assert_exact(learner, seen, "lesson 7", kind)
    assert first.calibration("m", 20, "answer") == BAND
    assert {path.name for path in (tmp_path / "reader/knowledge").iterdir()} == {"published"}
    log = cli("kb", "log", "--chroma-url", chroma, "--json").json
    assert [line["message"] for line in log] == ["Second", "First"]


@pytest.mark.parametrize("step", ["add", "mark_whole"])
def test_a_publication_that_is_cut_short_is_unseen_until_finished(at, monkeypatch, step):
    learner, old, new = at("learner"), lessons(3), lessons(3, "new")
    learner.commit("First", old)

    def fail(*_):
        raise ServiceError("cut")

    with monkeypatch.context() as patch:
        patch.setattr(ChromaServer, step, fail)
        with pytest.raises(ServiceError, match="saved, and `expseek kb publish`"):
            learner.commit("Second", new, [tip.id for tip in old])
    seen = at("reader").snapshot()
    assert {match.entry for match in seen.search("new 1", "experience")} == set(old)
    assert (seen.revision, seen.entries("experience")) == (1, old)
    assert learner.publish() == 2
    assert at("reader").snapshot().entries("experience") == new


def test_no_other_journal_can_change_what_is_published(at, tmp_path):
    at("learner").commit("First", lessons(1))
    shutil.copytree(tmp_path / "learner", tmp_path / "older")
    at("learner").commit("Second", lessons(2))
    for number in range(3):
        at("stranger", chroma_url=None).commit("Other", lessons(1, f"other {number}"))

    for name in ("empty", "older", "stranger"):
        before = at(name, chroma_url=None).snapshot().revision
        with pytest.raises(InputError, match="may only read"):
            at(name).publish()
        with pytest.raises(InputError, match="may only read"):
            at(name).commit("Wipe", remove=[tip.id for tip in lessons(2)])
        assert at(name, chroma_url=None).snapshot().revision == before
        assert at(name).snapshot().entries("experience") == lessons(2)


def test_of_homes_that_publish_at_once_one_wins_whole(at):
    names = ["a", "b", "c"]
    for name in names:
        at(name, chroma_url=None).commit("Own", lessons(20, name))
    with pytest.raises(InputError, match="kb publish"):
        at("a").snapshot()
    with ThreadPoolExecutor() as pool:
        attempts = {name: pool.submit(at(name).publish) for name in names}
    (winner,) = [name for name, attempt in attempts.items() if not attempt.exception()]
    assert at("reader").snapshot().entries("experience") == lessons(20, winner)


def test_a_home_that_loses_a_race_does_not_block_the_winner(at, monkeypatch):
    at("winner", chroma_url=None).commit("Own", lessons(1))
    for number in range(2):
        at("loser", chroma_url=None).commit("Own", lessons(1, f"other {number}"))
    claim = ChromaServer.claim

    def claim_second(*arguments):
        monkeypatch.setattr(ChromaServer, "claim", claim)
        at("winner").publish()
        return claim(*arguments)

    monkeypatch.setattr(ChromaServer, "claim", claim_second)
    with pytest.raises(InputError, match=r"may only read.*saved in this home alone"):
        at("loser").commit("More", lessons(1, "more"))
    assert at("winner").commit("More", lessons(2)) == at("reader").snapshot().revision == 2


def test_many_versions_of_one_text_hide_no_other_entry(at):
    learner, tips = at("learner", chroma_url=None), lessons(12)
    learner.commit("First", tips)
    for number in range(120):
        control.pin(learner, [tip.id for tip in tips[:10]], pinned=not number % 2)
    at("learner").publish()
    for revision in (1, 121):
        seen = at("reader").snapshot(revision)
        assert [seen.search(tip.text, "experience", 1)[0].entry for tip in tips] == tips
        assert len(seen.search("lesson", "experience", 12)) == 12


def test_more_text_than_one_request_may_hold_is_published(at):
    skills = [skill(f"long {number}", body="\x01" * 150_000) for number in range(42)]
    at("learner").commit("Long", skills)
    assert at("reader").snapshot().entries("skill") == skills


def test_a_login_in_the_address_is_sent_and_never_shown(chroma, serve, cli, caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("CHROMA_SERVER_HTTP_PORT", "8001")  # Chroma's own, and not for us.
    proxy = serve(lambda _: Response(status=401))
    for url, code in ((chroma, 0), (proxy.url, 1)):
        done = cli("kb", "publish", "--chroma-url", url.replace("//", "//me:se%40cret@") + "/")
        assert done.code == code
        assert "cret" not in done.out + done.err + caplog.text
    assert proxy.requests[0].headers["authorization"] == "Basic bWU6c2VAY3JldA=="


def test_another_embedder_is_refused(at, serve):
    at("learner", chroma_url=None).commit("First", lessons(2))
    broken = serve(lambda _: Response(status=404)).url
    with pytest.raises(ServiceError, match="HTTP 404"):
        at("learner", embedding_model="mistyped", embedding_base_url=broken).publish()
    at("learner").publish()
    with pytest.raises(InputError, match="vectors from random, not other"):
        at("reader", embedding_model="other").snapshot()
    with pytest.raises(InputError, match="vectors from random, not other"):
        at("learner", embedding_model="other").commit("Second", lessons(3))
    assert at("reader", embedding_base_url=serve(embeddings).url).snapshot().search("lesson")

    def impostor(request):
        request.body = request.body.replace(b"random", b"other")
        return embeddings(request)

    with pytest.raises(ServiceError, match="other vectors"):
        at("reader", embedding_base_url=serve(impostor).url).snapshot().search("x", "experience")


def test_a_server_that_hangs_or_is_down_is_named_and_one_begun_again_is_followed(
    at, chroma, cli, tmp_path
):
    at("learner").commit("First", lessons(2))
    reader = at("reader", timeout=2)
    assert reader.snapshot().revision == 1
    chroma.process.send_signal(signal.SIGSTOP)
    with pytest.raises(ServiceError, match="timed out"):
        reader.snapshot()
    chroma.process.kill()
    chroma.process.wait()
    assert reader.snapshot(1).entries("experience") == lessons(2)
    code, _, error = cli("kb", "list", "--chroma-url", chroma)
    assert (code, error.count("\n")) == (1, 1)
    assert f"the Chroma server at {chroma}" in error

    with chroma_run(tmp_path / "new", urlsplit(chroma).port):
        with pytest.raises(ServiceError, match="has lost revision 1"):
            reader.snapshot(1).search("lesson")
        at("other").commit("Other", lessons(1, "other"))
        with pytest.raises(ServiceError, match="has lost revision 1"):
            reader.snapshot(1).search("lesson")
        assert reader.snapshot().entries("experience") == lessons(1, "other")
        with pytest.raises(InputError, match="may only read"):
            at("learner").publish()


def test_a_reader_sees_which_starters_were_removed_or_edited(at):
    learner = at("learner")
    gone, edited = learner.snapshot().entries("answer")[:2]
    learner.commit("Remove", remove=[gone.id])
    control.edit(learner, edited, {"guidance": "Mine."})
    seen = at("reader").snapshot()
    assert (seen.get(gone.id), seen.get(edited.id).guidance) == (None, "Mine.")
    nearest = [match.entry for match in learner.snapshot().search(gone.text, limit=30)]
    assert [match.entry for match in seen.search(gone.text, limit=30)] == nearest
    assert len(nearest) == 18
