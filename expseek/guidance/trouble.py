"""Plain signs that a run is going wrong. They need no logprobs and no model."""

from functools import lru_cache

import orjson

from expseek.guidance.evidence import echoes, is_supported
from expseek.protocol.transcript import call_text
from expseek.records import Run, Step, StopReason, ToolCall, run_images
from expseek.text import one_line

_MOST_DOUBTED_ANSWERS = 2
_STUCK_AFTER = 3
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
        if run_images(run, earlier):  # What was seen leaves no words to check against.
            return None
        if doubted >= _MOST_DOUBTED_ANSWERS:
            return None
        if not is_supported(step["answer"], run, earlier):
            return "the answer is unsupported by anything read"
        is_echo = run["options"].get("method") != "paper" and echoes(
            step["answer"], run["question"]
        )
        return "the answer only repeats the question" if is_echo else None
    if repeats(steps):
        return "the action repeated an earlier one"
    return _TOOL_SIGNS.get(step["status"] or "ok")


def repeats(steps: list[Step]) -> bool:
    """Whether the latest step's tool calls were made before."""
    latest = _action(steps[-1]) if steps else []
    return bool(latest) and any(_action(past) == latest for past in steps[:-1])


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
