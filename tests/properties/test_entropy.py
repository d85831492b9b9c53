import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expseek.models.entropy import SIGNALS, signals, token_entropies

distributions = st.lists(st.floats(0.001, 1), min_size=2, max_size=30).map(
    lambda weights: sorted((weight / sum(weights) for weight in weights), reverse=True)
)


def entropy(shares):
    return token_entropies([list(map(math.log, shares))])[0]


@given(distributions)
def test_a_whole_distribution_gives_its_shannon_entropy(shares):
    assert entropy(shares) == pytest.approx(-sum(p * math.log(p) for p in shares), abs=1e-5)


@given(distributions, st.integers(1, 29))
def test_fewer_alternatives_never_give_more_entropy(shares, k):
    assert entropy(shares[:k]) <= entropy(shares[: k + 1]) + 1e-5


def test_the_unlisted_mass_is_one_bucket():
    assert entropy([0.5, 0.25]) == pytest.approx(1.5 * math.log(2), abs=1e-6)


@given(st.lists(st.lists(st.none() | st.floats() | st.just(-9999), max_size=6), max_size=12))
def test_any_logprobs_give_bounded_entropy_or_unknown(rows):
    entropies = token_entropies(rows)
    if entropies is not None:
        for value, row in zip(entropies, rows, strict=True):
            assert 0 <= value <= math.log(len(row) + 1) + 1e-6


@given(st.lists(st.floats(0, 5), min_size=1, max_size=80))
def test_signals_lie_between_the_least_and_the_most(values):
    found = signals(["x"] * len(values), values)
    assert tuple(found) == SIGNALS
    assert all(min(values) - 1e-9 <= value <= max(values) + 1e-9 for value in found.values())
    assert found["peaks"] >= found["mean"] - 1e-9


def test_the_thought_signal_reads_the_thought_alone():
    tokens = ["<th", "ought>", "a", "b", "</", "thought>", "<answer>", "c"]
    assert signals(tokens, [9, 9, 1, 3, 9, 9, 9, 9])["thought"] == 2
