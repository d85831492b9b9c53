"""Concludes an agent's run, and makes the concluded answer its last message."""

from langchain_core.messages import AIMessage, ToolMessage

from expseek.middleware.state import Changes
from expseek.middleware.stepping import observe
from expseek.operations.coach import Coach
from expseek.operations.ending import end
from expseek.records import new_step


def close(changes: Changes, coach: Coach) -> None:
    state = changes.state
    observe(changes, coach, state["messages"], last=True)
    if not state["steps"]:
        return
    step = state["steps"][-1]
    ends_with_result = step["tool_calls"] and isinstance(state["messages"][-1], ToolMessage)
    if ends_with_result and not state["stop_reason"]:
        # A tool with `return_direct` has given the answer.
        result_id = state["messages"][-1].id
        direct = new_step(step["index"] + 1, answer=step["observation"], reply_id=result_id)
        changes.apply(lambda: {"steps": [direct]})
        observe(changes, coach, [], last=True)
    elif not state["stop_reason"] and (step["kind"] == "process" or step["guidance"]):
        # Unless its reply was empty, the agent was cut short, as by a limit of its own.
        changes.set(stop_reason="unreadable" if step["status"] == "unreadable" else "max_steps")
    changes.apply(lambda: dict(end(state, coach)))
    _restore_answer(changes)


def _restore_answer(changes: Changes) -> None:
    state, answer = changes.state, changes.update["answer"]
    index, steps = changes.update["answer_step"], state["steps"]
    is_a_steps = index is not None and steps[index]["answer"] == answer
    if not answer or (is_a_steps and index == len(steps) - 1 and not steps[-1]["guidance"]):
        return
    reply_id = steps[index]["reply_id"] if is_a_steps else ""
    drafts = (each for each in state["messages"] if each.id == reply_id)
    draft = next(drafts, None)  # As it now stands, which may be redacted.
    is_text = isinstance(draft, AIMessage) and not draft.tool_calls
    changes.set(messages=[AIMessage(draft.content if draft and is_text else answer)])
    if structured := state["expseek_structured"]:
        changes.set(structured_response=structured.get(reply_id))
