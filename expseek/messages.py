"""A thread's messages: how they are read as turns, and those that stand for a run's steps."""

from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage

from expseek.errors import InputError
from expseek.images import ImageStore
from expseek.records import Step, StopReason, Turn
from expseek.settings import Settings
from expseek.text import storable
from expseek.tools import load_image

GUIDE_NAME = "expseek_guide"
NO_ANSWER_NAME = "expseek_no_answer"
IMAGES_KEY = "expseek_images"
MAX_IMAGES = 20
MAX_QUESTION_CHARS = 100_000


class UnusableQuestionError(InputError):
    """The latest message from the user cannot start a run."""


def question_and_history(messages: list[AnyMessage]) -> tuple[Turn, list[Turn]]:
    *earlier, turn = _turns_of(messages) or [Turn(question="", images=[], answer="")]
    check_question(turn["question"], len(turn["images"]))
    return turn, list(filter(_was_acceptable, earlier))


def check_question(question: str, image_count: int) -> None:
    if not question.strip():
        raise UnusableQuestionError("the question is empty")
    if len(question) > MAX_QUESTION_CHARS:
        raise UnusableQuestionError(
            f"the question is longer than {MAX_QUESTION_CHARS:,} characters"
        )
    check_image_count(image_count)


def with_stored_images(
    messages: list[AnyMessage], store: ImageStore, settings: Settings
) -> list[AnyMessage]:
    """An image that was refused in an earlier turn must not end the thread."""
    latest = next(filter(_is_from_user, reversed(messages)), None)
    stored = []
    for message in messages:
        try:
            stored.append(without_image_data(message, store, settings))
        except InputError:
            if message is latest:
                raise
            stored.append(message)
    return stored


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


def question_message(question: str, images: list[str]) -> HumanMessage:
    """`images` are references into the image store."""
    return HumanMessage(question, additional_kwargs={IMAGES_KEY: images} if images else {})


def calling_message(run_id: str, step: Step) -> AIMessage:
    prefix = f"call_{run_id[-8:]}_{step['index']}"
    calls = [
        {"name": call["name"], "args": call["arguments"], "id": f"{prefix}_{number}"}
        for number, call in enumerate(step["tool_calls"])
    ]
    return AIMessage(step["thought"], tool_calls=calls)


def guidance_messages(step: Step) -> list[AnyMessage]:
    if not step["guidance"]:
        return []
    draft = [AIMessage(step["answer"], name="draft")] if step["answer"] else []
    return [*draft, HumanMessage(step["guidance"]["text"], name=GUIDE_NAME)]


def closing_message(answer: str, stopped: StopReason | None) -> AIMessage:
    if answer:
        return AIMessage(answer)
    return AIMessage(f"No answer was reached (stopped by: {stopped}).", name=NO_ANSWER_NAME)


def has_report(message: ToolMessage) -> bool:
    """Our tools report their status and passages in its artifact."""
    report = message.artifact
    return isinstance(report, dict) and report.keys() - {"images"} == {"status", "passages"}


def without_report(message: ToolMessage) -> ToolMessage:
    """The step keeps that."""
    return message.model_copy(update={"artifact": None}) if has_report(message) else message


def _address(block: dict[str, Any]) -> str:
    if data := block.get("base64") or block.get("data"):
        return f"data:{block.get('mime_type') or 'image/png'};base64,{data}"
    if not block.get("url"):
        raise InputError("an image block needs base64 data or a URL")
    return str(block["url"])


def _turns_of(messages: list[AnyMessage]) -> list[Turn]:
    """Each message from the user, with the last reply to it."""
    turns: list[Turn] = []
    for message in messages:
        text = storable(message.text).strip()
        if _is_from_user(message):
            images = list(message.additional_kwargs.get(IMAGES_KEY, ()))
            if images and not text and turns and not turns[-1]["answer"]:
                turns[-1]["images"] += images  # Sent after the question that they belong to.
            else:
                turns.append(Turn(question=text, images=images, answer=""))
        elif turns and isinstance(message, AIMessage) and not message.tool_calls:
            turns[-1]["answer"] = "" if message.name == NO_ANSWER_NAME else text
    return turns


def _is_from_user(message: AnyMessage) -> bool:
    return isinstance(message, HumanMessage) and message.name != GUIDE_NAME


def _was_acceptable(turn: Turn) -> bool:
    return bool(turn["question"] or turn["images"]) and len(turn["question"]) <= MAX_QUESTION_CHARS
