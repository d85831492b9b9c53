"""Runs code in the run's interpreter, and words what came of it."""

import re
import textwrap

from expseek.errors import ExpseekError, InputError
from expseek.images import ImageStore
from expseek.parallel import on_cancel, raise_if_cancelled
from expseek.records import Passage
from expseek.settings import Settings
from expseek.text import clip, one_line, storable
from expseek.tools.observation import ImageArtifact, ImageObservation, image_label, size
from expseek.tools.sandbox.interpreter import MAX_IMAGES, Interpreter, Outcome
from expseek.tools.sandbox.pool import shared_pool
from expseek.tools.sandbox.workspace import is_shown
from expseek.tools.scope import RunScope, end_run

_FENCED = re.compile(r"\s*```\w*\n(.*?)\s*```\s*", re.S)
_FILE_NAME_CHARS = 40
_GONE = "Earlier variables and files are gone; the images remain."
_NOTHING = "The code ran and printed nothing."


def run_code(code: str, scope: RunScope, store: ImageStore, settings: Settings) -> ImageObservation:
    limit = settings.observation_limit
    code = storable(fenced[1] if (fenced := _FENCED.fullmatch(code)) else code)
    try:
        if not code.strip():
            raise InputError("code is empty")
        code = textwrap.dedent(code) if code.lstrip("\n")[0].isspace() else code
        outcome, lost_variables = _execute(code, scope, store, settings)
        images, notes = _keep_images(outcome.images, scope, store)
    except ExpseekError as error:
        failure = ImageArtifact(status="outage", passages=[], images=[])
        if isinstance(error, InputError):
            failure["status"] = "error"
        return clip(f"Error: {error}", limit), failure
    if outcome.stopped:
        notes.append(f"Stopped: {outcome.stopped}.")
    if lost_variables:
        notes.append(_GONE)
    # The notes come first in the share of room, then the error, then what was printed.
    ending = [clip(storable("\n".join(notes)), limit)] if notes else []
    if (error_text := storable(outcome.error).strip()) and size(ending) < limit:
        ending.insert(0, clip(error_text, limit - size(ending)))
    output = "\n".join(filter(None, [outcome.printed.rstrip(), outcome.value]))
    room = min(limit - size(ending), len(outcome.value) if outcome.omitted else limit)
    output = _both_ends(storable(output), room, outcome.omitted)
    artifact = ImageArtifact(
        status="error" if outcome.error or outcome.stopped else "ok",
        passages=[Passage(source="run_python", text=output)] if output else [],
        images=images,
    )
    return "\n".join(filter(None, [output, *ending])) or _NOTHING, artifact


def _execute(
    code: str, scope: RunScope, store: ImageStore, settings: Settings
) -> tuple[Outcome, bool]:
    """Also whether variables that the model may count on are gone."""
    images = {name: store.original(image) for name, image in scope.named_images().items()}
    with shared_pool().seat(scope.key, settings.workers) as seat:
        lost_seat = scope.has_run_code and not seat.is_used  # Reaped, resumed or forked.
        seat.interpreter = seat.interpreter or Interpreter(settings.python_memory_mb)
        scope.has_run_code = seat.is_used = True
        on_cancel(seat.interpreter.kill)
        on_cancel(lambda: end_run(scope.key))
        try:
            outcome = seat.interpreter.run(
                code, images, settings.python_seconds, settings.observation_limit
            )
        except BaseException:  # After an interrupt, the code would run on unwatched.
            seat.vacate()
            raise
        if outcome.stopped:
            seat.vacate()
    raise_if_cancelled()  # Being stopped is no result of the code, so a resumed run runs it again.
    return outcome, bool(outcome.stopped) or lost_seat


def _keep_images(
    files: dict[str, bytes], scope: RunScope, store: ImageStore
) -> tuple[list[str], list[str]]:
    """The references of the images that can be shown, and the lines that name them."""
    images: list[str] = []
    notes = []
    for file, data in list(files.items())[:MAX_IMAGES]:
        name = "shown" if is_shown(file) else clip(one_line(storable(file)), _FILE_NAME_CHARS)
        try:
            image = store.add(data, name)
        except InputError as error:
            notes.append(f"Note: {error}")
            continue
        if image not in images:
            images.append(image)
            notes.append(f"{image_label(scope.name(image), store.size(image))}: {name}")
    if len(files) > MAX_IMAGES:
        notes.append(f"Only the first {MAX_IMAGES} images are shown.")
    return images, notes


def _both_ends(text: str, limit: int, omitted: int) -> str:
    """A result is as often printed last as first."""
    if (length := len(text) + omitted) <= limit:
        return text
    gap = f"\n… cut from {length:,} characters …\n"
    half = (limit - len(gap)) // 2
    return text[:half] + gap + text[-half:] if half > 0 else ""
