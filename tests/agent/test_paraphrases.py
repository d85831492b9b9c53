"""The pairs are model-written and model-labelled. docs/corrections.md gives these figures."""

import json
from pathlib import Path

import pytest

from expseek import Settings
from expseek.guidance.paraphrase import is_same_question
from expseek.knowledge import KnowledgeBase

LINES = Path(__file__).with_name("question_pairs.jsonl").read_text("utf-8").splitlines()


def pairs(name, label):
    rows = [row for row in map(json.loads, LINES) if row["set"] == name]
    return [(row["question"], other) for row in rows for other in row[label]]


@pytest.mark.parametrize(("name", "least"), [("tune", 43), ("check", 19)])
def test_most_paraphrases_match_and_no_near_miss_does(name, least):
    assert sum(is_same_question(*pair) for pair in pairs(name, "same")) >= least
    assert [pair for pair in pairs(name, "other") if is_same_question(*pair)] == []


def test_the_default_embedder_would_take_near_misses_for_paraphrases():
    def close(label):
        vectors = map(KnowledgeBase(Settings()).embed, pairs("check", label))
        return sum(float(first @ second) >= 0.9 for first, second in vectors)

    assert (close("same"), close("other")) == (25, 18)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Who beat the king of Spain?", "Who did the king of Spain beat?"),
        ("Who will play Real Madrid?", "Who will Real Madrid play?"),
        ("Who owns the mill?", "Who owned the mill?"),
        ("Is there a ferry?", "What is a ferry?"),
        ("What is 5 - 3?", "What is 3 - 5?"),
        ("What is 5 - 3?", "What is 5 + 3?"),
        ("What is 1.5 squared?", "What is 15 squared?"),
        ("Fare for 2 adults and 3 children?", "Fare for 2 children and 3 adults?"),
        ("What is vitamin A?", "What is a vitamin?"),
        ("How much is 1 mW in watts?", "How much is 1 MW in watts?"),
        ("How old is the universe?", "How old is the university?"),
        (
            "What is the population of the largest state?",
            "What is the largest state in population?",
        ),
        (
            "Which town has the most population?",
            "How many people live in the most population town?",
        ),
        ("How many buses are there?", "What is the number of the bus?"),
        ("What is it?", "What is that?"),
        ("Sum these: " + "12 " * 200 + "13", "Sum these: " + "12 " * 200 + "14"),
    ],
    ids=lambda text: text[:30],
)
def test_a_change_of_role_sign_or_tense_makes_another_question(first, second):
    assert is_same_question(first, first)
    assert not is_same_question(first, second)
    assert not is_same_question(second, first)
