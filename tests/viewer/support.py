"""Traces written directly, for cases that would take many runs to bring about."""

from expseek.models.entropy import SIGNALS
from expseek.records import blank_run, new_step, total_usage


def step(index, tokens=(("I", 0.1), (" look", 0.3)), **fields):
    texts, entropies = map(list, zip(*tokens, strict=True))
    mean = sum(entropies) / len(entropies)
    measured = {"text": "".join(texts), "entropy": mean, "signals": dict.fromkeys(SIGNALS, mean)}
    return new_step(index, **measured | fields) | {"tokens": texts, "token_entropies": entropies}


def trace(run_id, question="Why?", steps=None, correct=None, run=(), **fields):
    grade = {"correct": correct, "by": "match", "gold": ["So."], "reason": ""}
    return {
        "run_id": run_id,
        "run": blank_run(question, model="agent") | dict(run),
        "steps": [step(0, answer="So.")] if steps is None else steps,
        "usage": total_usage(),
        "answer": "So.",
        "stop_reason": "answer",
        **({} if correct is None else {"grade": grade}),
        **fields,
    }


def guidance(text="Look again.", lessons=(), **fields):
    return {"text": text, "topics": [], "lessons": list(lessons), **fields}
