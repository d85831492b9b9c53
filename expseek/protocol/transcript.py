"""Writes a run as chat messages. Each prompt is a prefix of the next, so servers can cache it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from expseek.images import ImageStore
from expseek.prompts import as_text, render
from expseek.protocol.pictures import pictures_of, with_pictures
from expseek.records import Example, Run, Step, ToolCall, examples_of, new_step, proposal_of
from expseek.text import clip, one_line

_UNREADABLE_CHARS = 600
_RESTATED_CHARS = 400
_ENCODER = json.JSONEncoder(ensure_ascii=False)


@dataclass(frozen=True)
class Frame:
    """What the agent is told besides its run."""

    system: str
    tools: Sequence[dict[str, Any]]
    images: ImageStore
    coached: bool
    """A small model is shown worked examples, and hears the question again after each result."""

    @property
    def examples(self) -> list[BaseMessage]:
        """They can show a call only of a tool that the agent has."""
        can_search = any(tool["name"] == "search" for tool in self.tools)
        template = "agent_examples" if can_search else "answer_examples"
        return worked_examples(template) if self.coached else []


def frame(tools: Sequence[dict[str, Any]], images: ImageStore, *, coached: bool) -> Frame:
    """`tools` are function schemas."""
    described = "\n".join(map(describe_tool, tools))
    system = render("agent", tools=described) if tools else render("agent_without_tools")
    return Frame(system, tools, images, coached=coached and bool(tools))


def worked_examples(template: str) -> list[BaseMessage]:
    turns = render(template).split("\n---\n")
    return [(AIMessage if number % 2 else HumanMessage)(turn) for number, turn in enumerate(turns)]


def fixed_prefix(frame: Frame, run: Run) -> list[BaseMessage]:
    """How `conversation` opens, up to the first words that are the user's."""
    return [SystemMessage(frame.system), *([] if run["instructions"] else frame.examples)]


def describe_tool(tool: dict[str, Any]) -> str:
    """Plain text arguments go by name alone; the others show their schema."""
    schema = tool.get("parameters", {})
    arguments = []
    for name, details in schema.get("properties", {}).items():
        details = {key: value for key, value in details.items() if key not in ("title", "default")}
        plain = details.get("anyOf", [details])[0] == {"type": "string"} and len(details) == 1
        arguments.append(name if plain else f"{name}: {json.dumps(details, ensure_ascii=False)}")
    return f"- {tool['name']}({', '.join(arguments)}): {one_line(tool.get('description', ''))}"


def call_text(call: ToolCall) -> str:
    return _ENCODER.encode(call)


def step_text(step: Step) -> str:
    if step["answer"] is not None:
        action = f"<answer>{as_text(step['answer'])}</answer>"
    elif step["tool_calls"]:
        calls = (as_text(call_text(call)) for call in step["tool_calls"])
        action = "\n".join(f"<tool_call>{call}</tool_call>" for call in calls)
    else:
        return as_text(clip(step["text"].strip(), _UNREADABLE_CHARS)) or "(no reply)"
    return f"<thought>{as_text(step['thought'])}</thought>\n{action}"


def response_text(step: Step, *, asks_again: bool = True) -> str:
    """What the agent hears after a step: its observation, then any guidance with its quotes."""
    parts = []
    if step["status"] == "unreadable":
        parts.append(step["observation"] or "")
    elif step["observation"] is not None:
        parts.append(_as_data(step["observation"]))
    if guidance := step["guidance"]:
        parts.append(f"<guidance>{as_text(guidance['text'])}</guidance>")
        if quotes := guidance.get("quotes"):
            parts.append(_as_data("\n".join(each["quote"] for each in quotes)))
        if step["kind"] == "answer" and asks_again:
            parts.append(render("answer_again"))
    return "\n".join(parts)


def _as_data(text: str) -> str:
    return f"<tool_response>\n{as_text(text)}\n</tool_response>"


def conversation(
    frame: Frame, run: Run, steps: Sequence[Step], *, trimmed: int = 0, closing: str = ""
) -> list[BaseMessage]:
    """Leaves out the `trimmed` oldest turns and steps, and ends with `closing` from the user."""

    def user(text: str, images: list[str]) -> HumanMessage:
        pictures = pictures_of(frame.images, images, run, steps)
        # Left to LangChain, making up ids would be a third of the time for a long history.
        return HumanMessage(with_pictures(text, pictures), id=None)

    notes = as_text(run["briefing"]["text"]) if run["briefing"] else ""
    reference = notes and render("briefing", notes=notes)
    # After the examples, or every task's briefing would push them out of the server's cache.
    for_system, for_question = ("", reference) if frame.coached else (reference, "")
    messages: list[BaseMessage] = [
        SystemMessage(_paragraphs(frame.system, run["instructions"], for_system)),
        *frame.examples,
        *(message for example in examples_of(run)[::-1] for message in _as_turns(example)),
    ]
    turns = run["earlier_turns"]
    for turn in turns[trimmed:]:
        messages.append(user(as_text(turn["question"]), turn["images"]))
        said = f"<answer>{as_text(turn['answer'])}</answer>"
        messages.append(AIMessage(said if turn["answer"] else "(no reply)"))
    dropped = max(0, trimmed - len(turns))
    gap = f"(Your first {dropped} steps are left out for lack of room.)" if dropped else ""
    correction = correction_text(run)
    heard = _paragraphs(for_question, as_text(run["question"]), correction, gap)
    shown = run["images"]
    has_read = False
    for step in steps[dropped:]:
        withdrawn = proposal_of(step) is not None
        said = f"<thought>{render('reading_again')}</thought>" if withdrawn else step_text(step)
        messages += [user(heard, shown), AIMessage(said, id=None)]
        heard, shown = response_text(step, asks_again=not withdrawn), step["images"]
        has_read |= step["status"] == "ok"
        # After advice alone, "the text above" would be that advice.
        ends_with_advice = step["guidance"] and not step["guidance"].get("quotes")
        if frame.coached and has_read and not ends_with_advice:
            question = as_text(clip(run["question"], _RESTATED_CHARS))
            heard += "\n" + (correction or render("question_again", question=question))
    return [*messages, user(_paragraphs(heard, closing), shown)]


def _as_turns(example: Example) -> list[BaseMessage]:
    messages: list[BaseMessage] = [HumanMessage(as_text(example["question"]))]
    for step in example["steps"]:
        thought = render("worked_call", tool=step["call"]["name"])
        calling = new_step(0, thought=thought, tool_calls=[step["call"]])
        messages += [AIMessage(step_text(calling)), HumanMessage(_as_data(step["result"]))]
    answering = new_step(0, thought=render("worked_answer"), answer=example["steps"][-1]["result"])
    return [*messages, AIMessage(step_text(answering))]


def correction_text(run: Run) -> str:
    if not (correction := run.get("correction")):
        return ""
    why = correction["why"] and f"\nWhy: {correction['why']}"
    return render("correction", answer=as_text(correction["answer"]), why=as_text(why))


def example_text(example: Example) -> str:
    calls = "\n".join(call_text(step["call"]) for step in example["steps"])
    return render("worked_example", question=example["question"], calls=calls)


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def digest(question: str, steps: Sequence[Step], limit: int) -> str:
    """The run as plain text of about `limit` characters; the latest steps get the most room."""
    head = question and f"Question: {clip(question, limit // 4)}"
    room = limit - len(head)
    parts: list[str] = []
    for step in reversed(steps):
        share = room if step is steps[0] else room * 2 // 3
        if share < 120:
            parts.append(f"(Steps 1 to {step['index'] + 1} are left out.)")
            break
        parts.append(describe_step(step, share))
        room -= len(parts[-1])
    return as_text(_paragraphs(head, *reversed(parts)))


def describe_step(step: Step, limit: int) -> str:
    did = "; ".join(map(call_text, step["tool_calls"])) or "an unreadable reply"
    action = f"Action: {did}" if step["answer"] is None else f"Answer: {step['answer']}"
    lines = [
        f"Step {step['index'] + 1}. Thought: {clip(one_line(step['thought']), limit // 5)}",
        clip(action, limit // 3),
    ]
    if step["guidance"]:
        lines.append(f"Guidance given: {clip(step['guidance']['text'], limit // 6)}")
    if step["observation"] is not None:
        lines.insert(2, clip(f"Result: {step['observation']}", limit - sum(map(len, lines)) - 3))
    return "\n".join(lines)
