"""Saved runs in numbers, written directly."""

import random
from typing import Any

from expseek.traces import TraceStore
from expseek.traces.format import encode
from tests.viewer.support import step, trace


def made_up_steps(count: int, tokens: int, entropy: float = 0.3) -> list[Any]:
    """Searches, and then an answer."""
    chance = random.Random(entropy)
    read = {"observation": "Some text. " * 300}
    return [
        step(
            number,
            [(" word", chance.expovariate(1 / entropy)) for _ in range(tokens)],
            top_logprobs=20,
            **(read if number < count - 1 else {"answer": "So.", "kind": "answer"}),
        )
        for number in range(count)
    ]


def save_runs(store: TraceStore, count: int) -> None:
    """Of four steps, two to a question. A third are wrong, and less sure on the whole."""
    store.folder.mkdir(parents=True, exist_ok=True)
    variants = [made_up_steps(4, 100, 0.3 + n / 300) for n in range(60)]
    for number in range(count):
        right = number % 3 > 0
        steps = variants[number * 7 % 40 + (0 if right else 20)]
        run = trace(f"run-{number:04}", f"Question {number // 2}?", steps, right)
        store.path(run["run_id"]).write_bytes(encode(run["run_id"], [run], starts=True))
