"""Ends a run with its best answer as a plain message."""

from langchain_core.messages import AIMessage

from expseek.guidance.evidence import cite
from expseek.nodes.agent import Agent
from expseek.nodes.messages import NO_ANSWER_NAME
from expseek.records import best_answer
from expseek.state import State, Update
from expseek.tools.scope import end_run


def finish(state: State, agent: Agent) -> Update:
    run, steps = state["run"], state["steps"]
    answer = best_answer(steps)
    stop_reason = state["stop_reason"] or "answer"
    end_run(state["run_id"])
    agent.traces.index(state["run_id"])
    apology = AIMessage(f"No answer was reached (stopped by: {stop_reason}).", name=NO_ANSWER_NAME)
    return {
        "answer": answer,
        "stop_reason": stop_reason,
        "citations": cite(answer, run, steps),
        "messages": [AIMessage(answer) if answer else apology],
    }
