"""The messages that stand for a run's question and steps in a graph's state."""

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage

from expseek.operations.messages import GUIDE_NAME, IMAGES_KEY, NO_ANSWER_NAME
from expseek.records import Step, StopReason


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
