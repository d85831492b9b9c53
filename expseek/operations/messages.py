"""Reads a thread's messages as turns, and moves their images into the image store."""

from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage

from expseek.errors import InputError
from expseek.images import ImageStore
from expseek.records import Turn
from expseek.settings import Settings
from expseek.text import storable
from expseek.tools import load_image

GUIDE_NAME = "expseek_guide"
NO_ANSWER_NAME = "expseek_no_answer"
IMAGES_KEY = "expseek_images"
MAX_IMAGES = 20


def without_image_data(message: AnyMessage, store: ImageStore, settings: Settings) -> AnyMessage:
    """The same message, or a copy that holds references in place of its image blocks."""
    if not isinstance(message, HumanMessage) or isinstance(message.content, str):
        return message
    blocks: list[Any] = message.content_blocks
    images = [block for block in blocks if block["type"] == "image"]
    if not images:
        return message
    check_image_count(len(images))
    stored = [load_image(store, _address(block), settings) for block in images]
    extra = {**message.additional_kwargs, IMAGES_KEY: stored}
    text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
    return message.model_copy(update={"content": text, "additional_kwargs": extra})


def check_image_count(count: int) -> None:
    if count > MAX_IMAGES:
        raise InputError(f"a question may have {MAX_IMAGES} images, and this one has {count}")


def _address(block: dict[str, Any]) -> str:
    if data := block.get("base64") or block.get("data"):
        return f"data:{block.get('mime_type') or 'image/png'};base64,{data}"
    if not block.get("url"):
        raise InputError("an image block needs base64 data or a URL")
    return str(block["url"])


def turns_of(messages: list[AnyMessage]) -> list[Turn]:
    """Each message from the user, with the last reply to it."""
    turns: list[Turn] = []
    for message in messages:
        text = storable(message.text).strip()
        if is_from_user(message):
            images = list(message.additional_kwargs.get(IMAGES_KEY, ()))
            if images and not text and turns and not turns[-1]["answer"]:
                turns[-1]["images"] += images  # Sent after the question that they belong to.
            else:
                turns.append(Turn(question=text, images=images, answer=""))
        elif turns and isinstance(message, AIMessage) and not message.tool_calls:
            turns[-1]["answer"] = "" if message.name == NO_ANSWER_NAME else text
    return turns


def is_from_user(message: AnyMessage) -> bool:
    return isinstance(message, HumanMessage) and message.name != GUIDE_NAME
