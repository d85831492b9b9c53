import time
from concurrent.futures import ThreadPoolExecutor

from langchain_core.messages import HumanMessage

from expseek import Settings
from expseek.evaluation.cache import ResponseCache
from expseek.models.request import Request
from expseek.models.roles import open_models


def test_no_call_leaves_before_the_reply_ahead_of_it_is_stored(scripted, home):
    """Otherwise a job that is killed then pays for that reply again."""
    script, sent_when_storing = scripted(["Hello."]), []

    def slowly_usable(reply):
        time.sleep(0.3)
        sent_when_storing.append(len(script.bodies["agent"]))
        return True

    model = open_models(Settings(workers=1), remember=ResponseCache(home, "")).agent
    requests = [Request([HumanMessage(text)], 16, is_usable=slowly_usable) for text in "ab"]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(model.reply, requests))
    assert sent_when_storing == [1, 2]
