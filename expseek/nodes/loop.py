"""The graph's nodes. Each returns a `Change`, which the wiring records."""

from dataclasses import replace

from langchain_core.messages import AIMessage
from langgraph.types import interrupt

from expseek import messages, run
from expseek.errors import ContextFullError, InputError, ServiceError
from expseek.guidance.trouble import stuck
from expseek.nodes.asking import ask_agent
from expseek.recording import Change, record_call
from expseek.records import Guidance, Step, StopReason, latest_answer
from expseek.run import Agent
from expseek.state import State, is_subgraph
from expseek.text import storable
from expseek.tools.scope import end_run
from expseek.traces.format import setup_of

MAX_GUIDANCE_CHARS = 10_000
_NODES_IN_A_STEP_AND_A_LAST_ONE = 5  # act, observe, guide; then act and finish.
_HOW = "Resume with true to go on as shown, false to drop the guidance, or guidance of your own."
_SHOWN = ("kind", "thought", "tool_calls", "answer", "observation", "entropy", "gate", "guidance")


def prepare(state: State, agent: Agent) -> Change:
    """Starts a run from the thread's messages."""
    stored = messages.with_stored_images(state["messages"], agent.images, agent.settings)
    agent.tools.check()
    changed = [new for new, old in zip(stored, state["messages"], strict=True) if new is not old]
    return replace(
        run.start(stored, agent),
        setup=setup_of(agent.settings) if agent.tools.are_built_in else None,
        messages=[] if is_subgraph() else changed,  # A host's messages are its own.
    )


def act(state: State, agent: Agent) -> Change:
    """Takes one step. An answer that the run already has outlasts a limit or a failure."""
    steps = state["steps"]
    spent = run.limit_reached(state, agent.settings)
    if spent and latest_answer(steps):
        return Change(stop_reason=spent)
    ending = spent or stuck(steps) or _out_of_steps(state, agent)
    try:
        step, reply, ending = ask_agent(agent, state["run"], steps, ending)
    except ServiceError as error:
        full = isinstance(error, ContextFullError)
        if latest_answer(steps) is None and not (full and steps):
            raise
        return Change(stop_reason="context" if full else "model_error", error=str(error))
    calls_tools = step["tool_calls"] and not ending
    return replace(
        run.add_step(state, agent, step, last=ending is not None),
        reply=reply,
        stop_reason=ending,
        messages=[messages.calling_message(state["run_id"], step)] if calls_tools else [],
    )


def observe(state: State, agent: Agent) -> Change:
    """Runs the calls of the latest message, which a host may have edited with `update_state`."""
    step = state["steps"][-1]
    if not step["tool_calls"]:
        return run.add_results(state, agent, step, [])
    calls = next(m for m in reversed(state["messages"]) if isinstance(m, AIMessage)).tool_calls
    step = {**step, "tool_calls": [{"name": c["name"], "arguments": c["args"]} for c in calls]}
    results = agent.tools.run(
        state, calls, agent.knowledge, save=lambda result: record_call(agent.traces, state, result)
    )
    change = run.add_results(state, agent, step, results)
    return replace(change, messages=list(map(messages.without_report, results)))


def assess(state: State, agent: Agent) -> Change:
    """A node of its own, so that the step is saved before the judge is called."""
    return run.assess(state, agent)


def guide(state: State, agent: Agent) -> Change:
    """Also `answer_refine`. What a person may still change is a message only after the pause."""
    change = run.advise(state, agent)
    if state["stepping"] or not change.step:
        return change
    return replace(change, messages=messages.guidance_messages(change.step))


def pause(state: State, agent: Agent) -> Change:
    """Waits for a person. It calls nothing, since an interrupted node starts over."""
    step = state["steps"][-1]
    shown = {key: value for key, value in step.items() if key in _SHOWN}
    asked = {"step": step["index"] + 1, **shown, "how": _HOW}
    while True:
        try:
            step = {**step, "guidance": _chosen(step, interrupt(asked))}
        except InputError as error:  # Raised, it would be met again on every later resume.
            asked["problem"] = str(error)
        else:
            return Change(step=step, messages=messages.guidance_messages(step))


def finish(state: State, agent: Agent) -> Change:
    end_run(state["run_id"])
    conclusion = run.finish(state, agent)
    closing = messages.closing_message(conclusion["answer"], conclusion["stop_reason"])
    return Change(conclusion=conclusion, messages=[closing])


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


def _out_of_steps(state: State, agent: Agent) -> StopReason | None:
    """A host's recursion limit is a step budget too."""
    extra_nodes = state["stepping"] + (agent.settings.trigger == "judge")
    cramped = state["remaining_steps"] < _NODES_IN_A_STEP_AND_A_LAST_ONE + extra_nodes
    return "max_steps" if cramped or len(state["steps"]) + 1 >= agent.settings.max_steps else None
