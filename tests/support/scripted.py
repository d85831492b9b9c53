"""A scripted OpenAI-compatible server, and short ways to write its replies."""

import json
import math
import re
from functools import cache

from expseek.evaluation.grading import TRIAL_PAIRS
from tests.support.loopback import CUT, Response

CALM, UNSURE = 0.05, 1.5


def call(name="search", thought="I should look.", **arguments):
    body = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"<thought>{thought}</thought>\n<tool_call>{body}</tool_call>"


def answer(text, thought="The result says so."):
    return f"<thought>{thought}</thought>\n<answer>{text}</answer>"


def advice(text="Check the date in the source.", topics="1, 2, 3"):
    return f"<topics>{topics}</topics>\n<guidance>{text}</guidance>"


@cache
def alternatives(entropy, k=20):
    """k logprobs with this entropy: one likely token and k - 1 equal others."""
    low, high = 1 / k, 1 - 1e-12
    for _ in range(50):
        top = (low + high) / 2
        other = (1 - top) / (k - 1)
        measured = -top * math.log(top) - (1 - top) * math.log(other)
        low, high = (top, high) if measured > entropy else (low, top)
    return [{"token": "x", "logprob": math.log(share)} for share in [top] + [other] * (k - 1)]


def completion(text, entropy=CALM, *, k=20, tokens=None, finish="stop", **message):
    """`tokens` are (text, entropy) pairs; an entropy of None gives no logprobs."""
    if tokens is None and entropy is not None:
        tokens = [(piece, entropy) for piece in re.findall(r"(?s).{1,4}", text or "")]
    content = [
        {"token": token, "logprob": -0.1, "top_logprobs": alternatives(value, k)}
        for token, value in tokens or []
    ]
    return {
        "id": "scripted",
        "choices": [
            {
                "index": 0,
                "message": {"role": "assistant", "content": text, **message},
                "finish_reason": finish,
                "logprobs": {"content": content} if tokens else None,
            }
        ],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }


def refusal(status, message, **headers):
    return Response({"error": {"message": message}}, status, headers)


def prompt_of(body):
    """All the text of a chat request."""
    parts = []
    for message in body["messages"]:
        content = message["content"] or ""
        blocks = [{"text": content}] if isinstance(content, str) else content
        parts += [block.get("text", "") for block in blocks]
    return "\n".join(parts)


def pair_to_judge(body):
    """The gold answer and the answer in a request for a grade; None for any other request."""
    found = re.search(r'\nCorrect answer: "(.*)"\nGiven answer: "(.*)"\Z', prompt_of(body))
    return found and found.groups()


def fair_judge(otherwise="Different"):
    """Passes the judge's trial, and gives this reply for every other pair."""
    known = {
        (gold, given): "Same" if right else "Different" for _, gold, given, right in TRIAL_PAIRS
    }
    return lambda body: known.get(pair_to_judge(body), otherwise)


class Script:
    """Replies by model name, from a list whose last item repeats, or from a function of the body.

    A reply is text, (text, entropy), a whole completion, a Response or CUT. Unless a model is
    named `judge`, requests for a grade are kept apart in `graded`, and a fair judge fails them.
    """

    def __init__(self, card=None, **replies):
        self.replies = replies
        self.card = card
        self.graded = []
        self.bodies = {name: [] for name in replies}

    def __call__(self, request):
        if request.path.endswith("/models"):
            return self._listing() if self.card else Response(status=404)
        body = request.json
        if body["model"] not in self.replies:
            return refusal(404, f"The model `{body['model']}` does not exist")
        if body["model"] != "judge" and pair_to_judge(body):
            self.graded.append(body)
            return completion(fair_judge()(body), None)
        seen, replies = self.bodies[body["model"]], self.replies[body["model"]]
        seen.append(body)
        reply = replies if callable(replies) else replies[min(len(seen), len(replies)) - 1]
        while callable(reply):
            reply = reply(body)
        if reply is CUT or isinstance(reply, Response | dict):
            return reply
        text, entropy = reply if isinstance(reply, tuple) else (reply, CALM)
        wanted = body.get("top_logprobs")
        return completion(text, entropy if wanted else None, k=wanted)

    def _listing(self):
        """A guide's card must not be taken for the agent's, as a lone one would be."""
        others = self.replies.keys() - {self.card["id"]} if self.card["id"] == "guide" else ()
        return {"data": [self.card, *({"id": name} for name in others)]}

    def prompts(self, model):
        return [prompt_of(body) for body in self.bodies[model]]
