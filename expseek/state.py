"""What a run holds: JSON values only, so that any checkpointer can store them."""

from typing import Annotated, Any

from langchain_core.messages import AnyMessage
from langgraph.graph.message import add_messages
from langgraph.managed import RemainingSteps
from typing_extensions import TypedDict

from expseek.records import Bands, Briefing, Conclusion, Run, Step, Usage

Update = dict[str, Any]


def merge_steps(steps: list[Step], latest: list[Step]) -> list[Step]:
    """A step replaces the one with its index and all later ones. No steps start a new run."""
    return steps[: latest[0]["index"]] + latest if latest else []


class Input(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]


class Output(Input, Conclusion):
    run_id: str
    run: Run
    bands: Bands
    usage: Usage
    seconds: float
    briefing: Briefing | None
    steps: Annotated[list[Step], merge_steps]


class State(Output):
    trace_bytes: int
    remaining_steps: RemainingSteps
