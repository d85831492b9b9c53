"""Fills the templates. Every value is escaped, and a page may run no script but ours."""

import base64
import hashlib
import json
import re
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FunctionLoader, TemplateError

from expseek.errors import InputError
from expseek.settings import Settings
from expseek.text import clip, counted, one_line
from expseek.traces import Trace
from expseek.viewer import charts, shading, story
from expseek.viewer.catalog import MALFORMED

_WEB_ADDRESS = re.compile(r"https?://[^\s\x00-\x1f]+", re.I)
_STYLE_SHEETS = ("base.css", "run.css", "charts.css")


def render(template: str, **values: Any) -> str:
    """Pages link to each other only if `served` is among the values."""
    return _environment().get_template(f"{template}.html").render(values)


def render_run(template: str, trace: Trace, settings: Settings, **values: Any) -> str:
    try:
        return render(template, story=story.story_of(trace, settings), **values)
    except (*MALFORMED, TemplateError) as error:
        raise InputError(f"the trace of {trace['run_id']} is damaged: {error}") from error


def content_policy() -> str:
    digest = base64.b64encode(hashlib.sha256(_static("viewer.js").encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'"
    )


def run_address(run_id: str, step: int | None = None) -> str:
    return f"/runs/{quote(run_id, safe='')}" + ("" if step is None else f"#step-{step + 1}")


@cache
def _static(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text("utf-8")


def _template(name: str) -> str:
    """Without indentation, which would swell a long run and turn into code in Markdown."""
    source = files(__package__).joinpath("templates", name).read_text("utf-8")
    return re.sub(r"(?m)^ +", "", source)


@cache
def _environment() -> Environment:
    environment = Environment(loader=FunctionLoader(_template), autoescape=True, trim_blocks=True)
    environment.globals.update(
        style="".join(map(_static, _STYLE_SHEETS)),
        script=_static("viewer.js"),
        policy=content_policy(),
        axis_for=charts.axis_for,
        entropy_axis=charts.entropy_axis,
        share_axis=charts.SHARE,
        run_address=run_address,
        full_shade=shading.FULL_SHADE_NATS,
    )
    environment.filters.update(
        tokens=shading.shaded_tokens,
        marked=shading.with_quotes_marked,
        brief=lambda text, limit: clip(one_line(str(text)), limit),
        as_lines=_as_lines,
        count=counted,
        figure=lambda value, form: format(value, form) if isinstance(value, int | float) else "–",
        moment=_moment,
        pick=lambda row, *keys: [row[key] for key in keys],
    )
    environment.tests["web_address"] = _WEB_ADDRESS.fullmatch
    return environment


def _as_lines(value: object) -> str:
    if isinstance(value, list):
        return "\n".join(map(_as_lines, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _moment(text: str) -> str:
    """In this machine's time zone."""
    try:
        return f"{datetime.fromisoformat(text).astimezone():%d %b %Y, %H:%M}".lstrip("0")
    except ValueError:
        return text
