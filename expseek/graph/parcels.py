"""Carries a finished run from a server to its job, with what the graph's state leaves out."""

import base64
from typing import TypedDict

from expseek.images import ImageStore
from expseek.nodes.agent import Agent
from expseek.traces import Trace, read_trace


class Parcel(TypedDict):
    trace: Trace
    images: dict[str, str]
    """The files that the run's tools made, in base64, by reference."""


def pack(agent: Agent, run_id: str) -> Parcel:
    trace = read_trace(agent.traces.path(run_id))
    trace.pop("setup", None)  # The server's addresses and paths are not for its clients.
    made = {image for step in trace["steps"] for image in step["images"]}
    files = {image: agent.images.original(image) for image in made - set(trace["run"]["images"])}
    images = {image: base64.b64encode(file.read_bytes()).decode() for image, file in files.items()}
    return Parcel(trace=trace, images=images)


def unpack(parcel: Parcel, store: ImageStore) -> Trace:
    """An image that the server had to convert has other bytes, and so gets another reference."""
    trace = parcel["trace"]
    stored = {
        image: store.add(base64.b64decode(data), image) for image, data in parcel["images"].items()
    }
    for step in trace["steps"]:
        step["images"] = [stored.get(image, image) for image in step["images"]]
    return trace
