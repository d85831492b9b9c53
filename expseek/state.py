"""What a run holds: JSON values only, so that any checkpointer can store them."""

from collections.abc import Sequence
from functools import reduce
from typing import Annotated, Any, NotRequired
from uuid import NAMESPACE_OID, uuid5

from langchain_core.messages import AnyMessage, RemoveMessage, convert_to_messages
from langgraph.channels import DeltaChannel
from langgraph.config import get_config
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages
from langgraph.managed import RemainingSteps
from langgraph.types import Checkpointer
from typing_extensions import TypedDict

from expseek.records import Bands, Briefing, Conclusion, Run, Step, StopReason, Usage

Update = dict[str, Any]

_WRITES_TO_A_COPY = 500
_ROLES = ("user", "human", "assistant", "ai", "system", "developer")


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


def is_subgraph() -> bool:
    return "|" in get_config()["configurable"].get("checkpoint_ns", "")


def _replay_steps(steps: list[Step], writes: Sequence[list[Step]]) -> list[Step]:
    return reduce(merge_steps, writes, steps)


def _replay_messages(messages: Any, writes: Sequence[Any]) -> Any:
    """A message that has no id gets the same one at every replay."""
    for write in writes:
        # A lone ("user", text) is stored as a list.
        is_one = not isinstance(write, list) or (len(write) == 2 and write[0] in _ROLES)
        added = convert_to_messages([write] if is_one else write)
        for place, message in enumerate(added):
            if not message.id:
                origin = f"{messages[-1].id if messages else ''} {place} {message.content!r}"
                added[place] = message.model_copy(update={"id": str(uuid5(NAMESPACE_OID, origin))})
        # A write that raised would be met again at every replay.
        known = {each.id for each in [*messages, *added] if not isinstance(each, RemoveMessage)}
        known.add(REMOVE_ALL_MESSAGES)
        messages = add_messages(messages, list[Any](each for each in added if each.id in known))
    return messages


ADDED_STEPS = DeltaChannel[Any](_replay_steps, snapshot_frequency=_WRITES_TO_A_COPY)
_ADDED_MESSAGES = DeltaChannel[Any](_replay_messages, snapshot_frequency=_WRITES_TO_A_COPY)


def channels_for(checkpointer: Checkpointer) -> dict[str, DeltaChannel[Any]]:
    """Checkpoints store only what was added, if the saver's own class can read that back.

    Any other saver might keep only the latest checkpoint, so each holds the whole lists.
    """
    reads_history = "get_delta_channel_history" in vars(type(checkpointer))
    return {"messages": _ADDED_MESSAGES, "steps": ADDED_STEPS} if reads_history else {}
