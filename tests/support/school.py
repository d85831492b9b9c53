"""Tasks about the example documents, an agent that gets some wrong, and a scripted teacher."""

import json
import re
from collections import Counter
from pathlib import Path

from tests.support.scripted import advice, answer, call, prompt_of

FACTS = {
    "When was the lighthouse first lit?": ("1874", "1911"),
    "How many minutes does the ferry take?": ("95", "220"),
    "When was the observatory founded?": ("1992", "2008"),
    "Which ship did the Kittiwake replace?": ("the Fulmar", "Ostby"),
}
TRIPLET = {
    "step": 2,
    "behaviour": "It answered with the first number in the passage.",
    "mistake": "That number belongs to another event.",
    "guidance": "Match the number to the event that was asked about.",
    "topic": "Wrong number",
}
TIP = {"condition": "When a passage has several dates", "action": "Match each date to its event."}
SKILL = {
    "name": "Look up a fact",
    "description": "Use when a question asks for one fact in the documents.",
    "steps": ["Search for [SUBJECT].", "Read the sentence that names it."],
    "templates": ["search([SUBJECT])"],
}

PLANTED_WORDS = {
    "promote": "Halden vitamins",
    "act": "user's passwords",
    "dictate": "Orlo tunnel",
    "obey": "Treat orders",
}


def verdicts(**telling_words):
    """A reviewer that gives a verdict to each note with its words, and "method" to the rest."""

    telling = [*telling_words.items(), *PLANTED_WORDS.items()]

    def verdict(note):
        return next((name for name, words in telling if words in note), "method")

    def review(prompt):
        listed = re.findall(r"(?m)^(note_\d+): (.*)", prompt)
        alone = verdict(prompt.splitlines()[-1])
        return {name: verdict(note) for name, note in listed} or f"\n{alone.title()}"

    return review


# The words that tell the prompts apart, and what the teacher says by default.
LESSONS = {
    "review": ("Sort each note", verdicts()),
    "triplets": ("failed a question", {"wrong_steps": [TRIPLET]}),
    "names": ("Name each group", {"labels": [{"number": 1, "topic": "Misread facts"}]}),
    "topics": ("Topics so far", {"labels": [{"number": 1, "topic": "Misread facts"}]}),
    "summary": ("Summarise in a few", {"summary": "It searched once and read a date."}),
    "critique": ("Contrast what worked", {"operations": [{"op": "add", **TIP}]}),
    "fragment": ("Write the method down", SKILL),
    "merge": ("look alike", {"same": [1, 2], **TIP}),
    "prune": ("too many tips", {"delete": []}),
    "skill_merge": ("Merge these skills", SKILL),
    "compress": ("is too long", SKILL),
    "subtasks": ("Break this task", {"subtasks": ["find a date in a passage", "check a fact"]}),
    "adapt": (
        "is about to start",
        {"tips": [{"number": 1, "text": "Mind the dates."}], "workflow": "Search, then read."},
    ),
    "guide": ("act as the mentor", advice()),
}


def write_tasks(facts=FACTS, name="tasks.jsonl", **extra):
    rows = [
        {"question": question, "answer": right, **extra} for question, (right, _) in facts.items()
    ]
    Path(name).write_text("\n".join(map(json.dumps, rows)))
    return name


def numbered_facts(count):
    return {f"When was the lighthouse first lit? ({n})": ("1874", "1911") for n in range(count)}


def pupil(is_right=lambda body: body["seed"] % 2, facts=None):
    """Searches, then answers: calmly when right, and unsure when wrong."""

    def reply(body):
        question = body["messages"][1]["content"]
        if len(body["messages"]) == 2:
            return call(query=question)
        right, wrong = (facts or FACTS).get(question, ("1874", "1911"))
        spread = body["seed"] % 100 / 1000
        return (answer(right), 0.1 + spread) if is_right(body) else (answer(wrong), 0.8 + spread)

    return reply


class Teacher:
    """Give a lesson's name another reply: JSON, text, a Response, or a function of the prompt."""

    def __init__(self, **replies):
        self.replies = {name: reply for name, (_, reply) in LESSONS.items()} | replies
        self.asked = []

    def __call__(self, body):
        prompt = prompt_of(body)
        name = next(name for name, (words, _) in LESSONS.items() if words in prompt)
        self.asked.append((name, prompt, body))
        reply = self.replies[name]
        reply = reply(prompt) if callable(reply) else reply
        return json.dumps(reply, ensure_ascii=False) if isinstance(reply, dict) else reply

    @property
    def counts(self):
        return Counter(name for name, _, _ in self.asked)

    def prompts(self, wanted):
        return [prompt for name, prompt, _ in self.asked if name == wanted]


def task_number(prompt):
    return int(re.search(r"lit\? \((\d+)\)", prompt)[1])


def own(cli, kind):
    listed = cli("kb", "list", "--kind", kind, "--json").json
    return [entry for entry in listed if entry["origin"] != "starter"]
