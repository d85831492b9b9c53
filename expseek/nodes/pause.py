"""Waits for a person at a gate. It calls nothing, since an interrupted node starts over."""

from langgraph.types import interrupt

from expseek.errors import InputError
from expseek.nodes.agent import Agent
from expseek.nodes.messages import guidance_messages
from expseek.records import Guidance, Step
from expseek.state import State, Update
from expseek.text import storable

MAX_GUIDANCE_CHARS = 10_000
_HOW = "Resume with true to go on as shown, false to drop the guidance, or guidance of your own."
_SHOWN = ("kind", "thought", "tool_calls", "answer", "observation", "entropy", "gate", "guidance")


def pause(state: State, agent: Agent) -> Update:
    step = state["steps"][-1].copy()
    shown = {key: value for key, value in step.items() if key in _SHOWN}
    asked = {"step": step["index"] + 1, **shown, "how": _HOW}
    while True:
        try:
            step["guidance"] = _chosen(step, interrupt(asked))
        except InputError as error:  # Raised, it would be met again on every later resume.
            asked["problem"] = str(error)
        else:
            return {"steps": [step], "messages": guidance_messages(step)}


def users_guidance(text: str) -> Guidance:
    text = storable(text).strip()
    if not text:
        raise InputError("the guidance is empty")
    if len(text) > MAX_GUIDANCE_CHARS:
        raise InputError(f"the guidance is longer than {MAX_GUIDANCE_CHARS:,} characters")
    return Guidance(text=text, topics=[], lessons=[], by="user")


def _chosen(step: Step, choice: object) -> Guidance | None:
    offered = step["guidance"]
    if isinstance(choice, bool):
        return offered if choice else None
    if not isinstance(choice, str):
        raise InputError("the reply is not true, false or text")
    if choice.strip() in ("", offered and offered["text"]):
        return offered
    own = users_guidance(choice)
    return {**own, "quotes": offered["quotes"]} if offered and "quotes" in offered else own
