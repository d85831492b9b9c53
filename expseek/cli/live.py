"""Drives a run in the terminal: shows it on standard error, and asks at its pauses."""

import shlex
import sys
from collections.abc import Mapping
from contextlib import ExitStack, redirect_stdout
from typing import Any

import click
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command
from rich.text import Text

from expseek.cli.output import console, output_kept_clean, print_json, printable
from expseek.cli.traces import open_traces
from expseek.graph import Graph
from expseek.messages import closing_message
from expseek.protocol.transcript import call_text, example_text
from expseek.records import Conclusion, Step
from expseek.settings import Settings
from expseek.text import clip, counted, one_line

THREAD: RunnableConfig = {"configurable": {"thread_id": "terminal"}}
_RESULT = ("run_id", *Conclusion.__annotations__, "usage", "seconds", "briefing", "bands", "steps")

Line = tuple[str, str, str]
"""A label, its text and its style."""

_OFFERED = "Enter accepts, e edits, w writes your own, n drops it, q quits"
_CALM = "Enter goes on, w writes guidance, q quits"


def drive(graph: Graph, given: Any, settings: Settings, *, step: bool, as_json: bool) -> None:
    """`given` is the graph's input, or None for a run that is already in `THREAD`."""
    state: dict[str, Any] = {}
    with output_kept_clean(), _LiveRun(settings) as live:
        while True:
            for state in graph.stream(
                given, THREAD, context={"step": step}, stream_mode="values", output_keys=_RESULT
            ):
                live.show(state)
            if not (pauses := state.get("__interrupt__")):
                break
            live.stop_spinner()
            given = Command(resume=_choose_guidance(pauses[0].value))
    report(state, settings, as_json=as_json)


def report(state: Mapping[str, Any], settings: Settings, *, as_json: bool) -> None:
    if as_json:
        print_json({key: state[key] for key in _RESULT})
    else:
        click.echo(printable(closing_message(state["answer"], state["stop_reason"]).text))
        _LiveRun(settings).show_closing(state)


class _LiveRun(ExitStack):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._traces = open_traces(settings)
        self._console = console(stderr=True)
        self._shown: set[tuple[int, Line]] = set()
        self._has_begun = False
        self._run_id = ""
        self._spinner = self._console.status("working")
        self.push(self._offer_to_resume)
        self.callback(self.stop_spinner)

    def show(self, state: Mapping[str, Any]) -> None:
        if not state.get("run_id"):
            return
        steps, is_first = state["steps"], not self._has_begun
        self._has_begun = True
        if not self._run_id and (steps or state["briefing"]):
            self._run_id = state["run_id"]
            self._print("", f"Run {self._run_id}", "dim")
        if is_first and (briefing := state["briefing"]):
            examples = map(example_text, briefing.get("examples", []))
            for text in [*filter(None, [briefing["text"], *examples])] or [
                "nothing stored applies"
            ]:
                self._print("briefing", clip(text, 800), "blue")
            for note in briefing["notes"]:
                self._print("note", note, "red")
        for step in steps if is_first else steps[-1:]:
            for line in _lines(step):
                if (step["index"], line) not in self._shown:
                    self._shown.add((step["index"], line))
                    self._print(*line)
        if state["answer"]:
            self._console.print()
        if steps and not is_first:  # Not sooner, or it would fight a download's progress bar.
            self._spinner.start()

    def stop_spinner(self) -> None:
        self._spinner.stop()

    def show_closing(self, state: Mapping[str, Any]) -> None:
        self._console.print()
        for citation in state["citations"]:
            self._print("source", f"{citation['source']}: “{citation['quote']}”", "")
        if state["supported"] is False:
            self._print("source", "none: the answer is unsupported by anything read", "red")
        if state["withheld"]:
            self._print("withheld", state["withheld"], "yellow")
        if state["confidence"] is not None:
            self._print("confidence", f"{state['confidence']:.0%}", "")
        if state["stop_reason"] != "answer":
            self._print("stopped", state["stop_reason"], "yellow")
        usage = state["usage"]
        tokens = f"{counted(usage['input_tokens'], 'token')} in, {usage['output_tokens']:,} out"
        self._print("cost", f"{counted(usage['model_calls'], 'model call')}, {tokens}", "dim")
        trace = f"  trace      {self._traces.path(state['run_id'])}"
        self._console.print(trace, style="dim", soft_wrap=True)

    def _offer_to_resume(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure and self._shown:
            home = click.get_current_context().params.get("home")
            command = ["expseek", "resume", self._run_id, *(["--home", home] if home else [])]
            if tools := click.get_current_context().params.get("tools"):
                command += ["--tools", tools]
            click.echo(f"\nTo go on from here: {shlex.join(command)}", err=True)

    def _print(self, label: str, text: str, style: str) -> None:
        body = Text(printable(one_line(text)), style)
        if not label:
            self._console.print(body)
            return
        width = max(self._console.width - 13, 1)
        for number, row in enumerate(body.wrap(self._console, width)):
            self._console.print(Text(f"  {'' if number else label:<11}", "dim") + row)


def _lines(step: Step) -> list[Line]:
    entropy = "unknown" if step["entropy"] is None else f"{step['entropy']:.3f}"
    lines = [("", f"Step {step['index'] + 1} ({step['kind']}), entropy {entropy}", "bold")]
    lines.append(("thought", clip(step["thought"], 600), "italic"))
    lines += [("call", clip(call_text(call), 600), "cyan") for call in step["tool_calls"]]
    lines.append(("answer", clip(step["answer"] or "", 600), "green"))
    result = clip(one_line(step["observation"] or ""), 200)
    lines.append(("result", result, "" if step["status"] == "ok" else "red"))
    if gate := step["gate"]:
        verdict = "fired" if gate["fired"] else "calm"
        odds = f"p={gate['probability']:.2f}"
        lines.append(("gate", f"{verdict}, {odds}; {gate['reason']}", "yellow" * gate["fired"]))
    if reading := step.get("reading"):
        lines.append(("reread", f"“{reading['words']}” in: {reading['quote']}", "magenta"))
    if guidance := step["guidance"]:
        lines.append(("topics", "; ".join(guidance["topics"]), "magenta"))
        lines.append(("guidance", guidance["text"], "bold magenta"))
        lines += [("points at", each["quote"], "magenta") for each in guidance.get("quotes", [])]
    lines += [("note", note, "red" * step["outage"]) for note in step["notes"]]
    return [line for line in lines if line[1]]


def _choose_guidance(pause: dict[str, Any]) -> bool | str:
    """What to resume the graph's pause with. Standard output stays clear for the result."""
    guidance = pause["guidance"]
    if problem := pause.get("problem"):
        click.echo(f"  {problem}", err=True)
    while True:
        choice = _read(_OFFERED if guidance else _CALM).lower()
        if choice == "q":
            raise click.Abort
        if choice in ("", "n"):
            return not choice
        if choice == "w" and (text := _read("Your guidance")):
            return text
        if choice == "e" and guidance and (edited := _edit(guidance["text"])) is not None:
            return edited or False


def _read(prompt: str) -> str:
    with redirect_stdout(sys.stderr):
        return str(click.prompt(f"  {prompt}", default="", show_default=False, err=True)).strip()


def _edit(text: str) -> str | None:
    """None when the editor failed or saved nothing."""
    try:
        edited = click.edit(text)
    except click.ClickException as error:
        click.echo(f"  {error.message}: set EDITOR, or write the guidance with w", err=True)
        return None
    return edited and edited.strip()
