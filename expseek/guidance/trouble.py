"""Plain signs that a run is going wrong. They need no logprobs and no model."""

import re
from functools import cache, lru_cache

import orjson

from expseek.guidance.evidence import echoes, is_supported, is_unsupported
from expseek.guidance.following import follows_correction
from expseek.prompts import render
from expseek.protocol.transcript import call_text
from expseek.records import Run, Step, StopReason, ToolCall, run_images
from expseek.text import one_line, terms
from expseek.tools.passages import sentences

_MOST_DOUBTED_ANSWERS = 2
_STUCK_AFTER = 3
_OPENING_TERMS = 8
_COPIED_TERMS = 5
_VERBS_OF_ADVICE = terms(
    "try search look check read reread review verify confirm consider refine rephrase broaden "
    "narrow visit open use focus ensure make compare identify provide give answer say ask find"
)
_BEFORE_A_NOUN_OR_A_FACT = terms("a an the this that my your its no not nothing t i we they cannot")
_TAG = re.compile(r"</?\w+>")
_TOOL_SIGNS = {
    "empty": "the tool result was empty",
    "error": "the tool call failed",
    "outage": "the tool's service failed",
    "unreadable": "the reply did not follow the step format",
}


def sign_of_trouble(run: Run, steps: list[Step]) -> str | None:
    *earlier, step = steps
    if step["answer"] is not None:
        doubted = sum(past["kind"] == "answer" and bool(past["guidance"]) for past in earlier)
        if doubted >= _MOST_DOUBTED_ANSWERS or follows_correction(step["answer"], run):
            return None
        if "correction" in run:
            return "the answer departs from the user's correction"
        if run_images(run, earlier):
            return None
        if is_unsupported(step["answer"], run, earlier):
            return "the answer is unsupported by anything read"
        is_echo = "host_tools" not in run and echoes(step["answer"], run["question"])
        return "the answer only repeats the question" if is_echo else None
    if repeats(steps):
        return "the action repeated an earlier one"
    return _TOOL_SIGNS.get(step["status"] or "ok")


def repeats(steps: list[Step]) -> bool:
    """Whether the latest step's tool calls were made before."""
    latest = _action(steps[-1]) if steps else []
    return bool(latest) and any(_action(past) == latest for past in steps[:-1])


def repeats_advice(answer: str, run: Run, steps: list[Step]) -> bool:
    """Whether it opens with an order or an example of ours, which nothing read bears out.

    A guide may also state a fact, such as that the sources do not say, and that may be the answer.
    """
    said = terms(answer)
    if answer.startswith("<guidance>"):
        return True
    told = [step["guidance"]["text"] for step in steps if step["guidance"]]
    told += [run["briefing"]["text"]] if run["briefing"] else []
    orders = {order for text in told for order in _orders(terms(text))}
    opens_with_order = not orders.isdisjoint(_orders(said[:_OPENING_TERMS]))
    copies = any(f" {' '.join(said)} ".startswith(opening) for opening in _our_openings())
    return (opens_with_order or copies) and not is_supported(answer, run, steps)


def _orders(words: list[str]) -> list[tuple[str, ...]]:
    """Each verb of advice, with the two words after it."""
    return [
        (verb, second, third)
        for before, verb, second, third in zip(
            ["", *words], words, words[1:], words[2:], strict=False
        )
        if verb in _VERBS_OF_ADVICE and before not in _BEFORE_A_NOUN_OR_A_FACT
    ]


@cache
def _our_openings() -> list[str]:
    reminders = [render("last_step"), render("answer_again"), render("unreadable", problem="")]
    examples = [render("question_again", question=""), *render("agent_examples").splitlines()]
    lines = [line for text in [*reminders, *examples] for line in sentences(_TAG.sub("", text))]
    openings = (terms(line)[:_COPIED_TERMS] for line in lines)
    return [f" {' '.join(words)} " for words in openings if len(words) == _COPIED_TERMS]


def stuck(steps: list[Step]) -> StopReason | None:
    """Why more tool steps are pointless, if they are."""
    recent = steps[-_STUCK_AFTER:]
    if sum(step["status"] == "unreadable" for step in recent) == _STUCK_AFTER:
        return "unreadable"
    if steps and steps[-1]["tool_calls"]:
        latest = steps[-1]
        alike = [step for step in steps if step["observation"] == latest["observation"]]
        if sum(_action(step) == _action(latest) for step in alike) >= _STUCK_AFTER:
            return "repeated_action"
    return None


def _action(step: Step) -> list[str]:
    return _comparable(orjson.dumps(step["tool_calls"], str))


@lru_cache(maxsize=1024)  # Each step is compared with every earlier one.
def _comparable(calls: bytes) -> list[str]:
    """Blind to letter case, spacing, argument order, and one value against a list of one."""
    parsed: list[ToolCall] = orjson.loads(calls)
    actions = []
    for call in parsed:
        arguments = {
            name: value[0] if isinstance(value, list) and len(value) == 1 else value
            for name, value in sorted(call["arguments"].items())
        }
        actions.append(one_line(call_text({**call, "arguments": arguments})).casefold())
    return sorted(actions)
