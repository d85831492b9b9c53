"""What a run holds: JSON values only, so that any checkpointer can store them."""

from collections.abc import Sequence
from functools import reduce
from typing import Annotated, Any, NotRequired

from langchain_core.messages import AnyMessage
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel
from langgraph.graph.message import _messages_delta_reducer, add_messages
from langgraph.managed import RemainingSteps
from typing_extensions import TypedDict

from expseek.records import Bands, Briefing, Conclusion, Run, Step, StopReason, Usage

Update = dict[str, Any]

# A checkpoint stores only what its node added to these lists, and a whole copy this rarely.
_WRITES_TO_A_COPY = 500


def merge_steps(steps: list[Step], latest: list[Step]) -> list[Step]:
    """A step replaces the one with its index and all later ones. No steps start a new run."""
    return steps[: latest[0]["index"]] + latest if latest else []


def _merge_writes(steps: list[Step], writes: Sequence[list[Step]]) -> list[Step]:
    return reduce(merge_steps, writes, steps)


STEPS_CHANNEL = DeltaChannel[Any](_merge_writes, snapshot_frequency=_WRITES_TO_A_COPY)


def whole_channels() -> dict[str, BinaryOperatorAggregate[Any]]:
    """The same lists, copied into every checkpoint, for a saver that keeps only the latest."""
    reducers: dict[str, Any] = {"messages": add_messages, "steps": merge_steps}
    return {name: BinaryOperatorAggregate(list, reducer) for name, reducer in reducers.items()}


class Input(TypedDict):
    # LangGraph knows this very reducer, and only with it gives every form of message a stable id.
    messages: Annotated[
        list[AnyMessage],
        DeltaChannel(_messages_delta_reducer, snapshot_frequency=_WRITES_TO_A_COPY),
    ]


class Output(Input, Conclusion):
    run_id: str
    run: Run
    bands: Bands
    usage: Usage
    seconds: float
    briefing: Briefing | None
    steps: Annotated[list[Step], STEPS_CHANNEL]


class State(Output):
    trace_bytes: int
    stepping: bool
    finished_calls: NotRequired[list[dict[str, Any]]]
    remaining_steps: RemainingSteps


class Progress(TypedDict):
    """What the operations read, from the graph's state or from the middleware's."""

    run_id: str
    run: Run
    steps: list[Step]
    bands: Bands
    stop_reason: StopReason | None
    usage: Usage
    seconds: float
    trace_bytes: int
