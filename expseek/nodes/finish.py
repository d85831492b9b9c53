"""Ends a run with its best answer as a plain message."""

from expseek.nodes.agent import Agent
from expseek.nodes.messages import closing_message
from expseek.operations.ending import end
from expseek.state import State, Update
from expseek.tools.scope import end_run


def finish(state: State, agent: Agent) -> Update:
    end_run(state["run_id"])
    conclusion = end(state, agent)
    closing = closing_message(conclusion["answer"], conclusion["stop_reason"])
    return {**conclusion, "messages": [closing]}
