"""Ends a run with its best answer as a plain message."""

from langchain_core.messages import AIMessage

from expseek.guidance.conclusion import conclude
from expseek.nodes.agent import Agent
from expseek.nodes.messages import NO_ANSWER_NAME
from expseek.state import State, Update
from expseek.tools.scope import end_run


def finish(state: State, agent: Agent) -> Update:
    run, stopped = state["run"], state["stop_reason"] or "answer"
    knowledge = agent.knowledge.snapshot(run["revision"])
    conclusion = conclude(run, state["steps"], stopped, agent.settings, knowledge)
    end_run(state["run_id"])
    agent.traces.index(state["run_id"])
    answer = conclusion["answer"]
    apology = AIMessage(f"No answer was reached (stopped by: {stopped}).", name=NO_ANSWER_NAME)
    return {**conclusion, "messages": [AIMessage(answer) if answer else apology]}
