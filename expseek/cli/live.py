"""Shows a run on standard error as it happens."""

import shlex
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import click
from rich.text import Text

from expseek.cli.output import console, printable
from expseek.cli.traces import open_traces
from expseek.protocol.transcript import call_text
from expseek.records import Step
from expseek.settings import Settings
from expseek.text import clip, counted, one_line

Line = tuple[str, str, str]
"""A label, its text and its style."""


class LiveRun(ExitStack):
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
            self._print("briefing", clip(briefing["text"], 800) or "nothing stored applies", "blue")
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
