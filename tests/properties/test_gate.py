from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expseek.guidance.gate import Rules, decide, firing_probability
from expseek.records import new_step

levels = st.floats(0, 3)


def run_gate(entropies, lower, upper, seed):
    run, steps = {"seed": seed, "question": "?"}, []
    bands = {"process": {"lower": lower, "upper": upper, "signal": "mean", "origin": "band"}}
    for index, entropy in enumerate(entropies):
        steps.append(step := new_step(index, entropy=entropy, signals={"mean": entropy}))
        step["gate"] = decide(run, steps, bands, Rules())
        step["guidance"] = {"text": "x"} if step["gate"]["fired"] else None
    return [step["gate"]["fired"] for step in steps]


@given(levels, levels, levels, levels)
def test_probability_rises_from_none_to_certain(a, b, c, d):
    (lower, upper), (less, more) = sorted((a, b)), sorted((c, d))
    assert (
        0 <= firing_probability(less, lower, upper) <= firing_probability(more, lower, upper) <= 1
    )


@given(levels, st.floats(0.01, 2), st.floats(0, 1))
def test_probability_is_linear_inside_the_band(lower, width, share):
    assert firing_probability(lower + share * width, lower, lower + width) == pytest.approx(
        share, abs=1e-9
    )


@given(st.lists(levels, max_size=20), levels, levels, st.integers(0))
def test_decisions_repeat_and_respect_the_band_and_the_cooldown(entropies, a, b, seed):
    lower, upper = sorted((a, b))
    fired = run_gate(entropies, lower, upper, seed)
    assert fired == run_gate(entropies, lower, upper, seed)
    for entropy, (before, now) in zip(entropies, pairwise([False, *fired]), strict=True):
        if before or entropy < lower:
            assert not now
        elif entropy > upper:
            assert now


@pytest.mark.parametrize("entropy", [0.1, 0.5, 0.8])
def test_the_gate_fires_as_often_as_it_says(entropy):
    fired = [run_gate([entropy], 0, 1, seed)[0] for seed in range(2000)]
    assert sum(fired) / 2000 == pytest.approx(entropy, abs=0.035)
