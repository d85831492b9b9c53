import pytest
from hypothesis import given
from hypothesis import strategies as st

from expseek.tools.passages import best_passages, sentences

FILLER = " ".join(f"Crate {n} left the harbour on a calm day." for n in range(200))
PIECES = [
    "Word",
    "two words",
    ". ",
    "。",
    "北京",
    "\n",
    "\n\n",
    "| a | b |\n",
    "# ",
    "  ",
    "x" * 90,
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=60).map("".join)


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. J. Smith paid 3.5 dollars.", "Was it enough?", '"No."', "He left."],
        ["北京是首都。", "上海呢？"],
        ["This line is long enough to have been wrapped by\nThe Editor.", "Next."],
        ["# Title", "- one", "- two", "1. First step", "| a. B | c |"],
    ],
)
def test_sentences(expected):
    assert sentences("\n".join(expected)) == expected


@pytest.mark.parametrize(
    ("fact", "goal"),
    [
        ("The keeper painted the lighthouses red.", "who paints a lighthouse"),
        ("灯塔建于一九零三年。", "灯塔是什么时候建的"),
        ("The café opened in 1903.", "cafe"),
    ],
)
def test_a_fact_is_found_among_filler(fact, goal):
    assert fact in "\n".join(best_passages(f"{FILLER} {fact} {FILLER}", goal, 400))


def test_without_a_match_the_start_is_given():
    [passage] = best_passages(FILLER, "zebra", 800)
    assert FILLER.startswith(passage)
    assert passage.endswith("day.")


@given(TEXTS, st.sampled_from(["", "word", "北京", "b"]), st.integers(-5, 600))
def test_passages_are_verbatim_in_order_and_within_the_limit(text, goal, limit):
    passages = best_passages(text, goal, limit)
    assert len("\n".join(passages)) <= max(limit, 0)
    position = 0
    for passage in passages:
        assert passage.strip()
        position = text.index(passage, position) + len(passage)


@given(TEXTS)
def test_sentences_lose_nothing_but_space(text):
    assert "".join("".join(sentences(text)).split()) == "".join(text.split())
