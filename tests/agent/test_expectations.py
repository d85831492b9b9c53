import pytest

from expseek import Settings, create_graph
from expseek.errors import InputError
from expseek.graph.serving import expectations_of
from expseek.knowledge import KnowledgeBase
from expseek.run import assemble
from tests.knowledge.support import BAND
from tests.support.runs import INPUT, RIGHT

EXPECTED = {"model": "agent", "guide_model": "guide", "revision": 0, "token": ""}


def test_a_run_takes_the_revision_that_it_expects(scripted):
    scripted([RIGHT])
    KnowledgeBase(Settings()).commit("Calibrate", [BAND])
    context = {"expects": EXPECTED, "trigger": "never"}
    state = create_graph().invoke(INPUT, context=context)
    assert (state["run"]["revision"], state["bands"], state["answer"]) == (0, {}, "1874")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "other"}, "its model is agent, not other"),
        ({"guide_model": "other"}, "its guide model is guide, not other"),
        ({"revision": 3}, "has no revision 3"),
        ({"token": "other"}, "another knowledge base"),
    ],
)
def test_a_run_that_expects_something_else_is_refused_unpaid(scripted, change, message):
    script = scripted([RIGHT])
    with pytest.raises(InputError, match=message):
        create_graph().invoke(INPUT, context={"expects": EXPECTED | change})
    assert not script.bodies["agent"]


def test_a_job_that_stays_off_the_web_is_refused_by_a_server_that_does_not(scripted, serve):
    script, search = scripted([RIGHT]), serve(lambda request: {})
    expected = expectations_of(assemble(Settings())).model_dump()
    online = create_graph(settings=Settings(web=True, searxng_url=search.url))
    with pytest.raises(InputError, match="it uses the web"):
        online.invoke(INPUT, context={"expects": expected, "trigger": "never"})
    assert not script.bodies["agent"]
