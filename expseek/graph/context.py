"""The options that one run may set, in Studio or as `context=`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, cast

from langgraph.runtime import get_runtime
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from expseek.errors import InputError
from expseek.graph.serving import Expectations
from expseek.run import Agent
from expseek.settings import RUN_OPTIONS, Settings
from expseek.state import is_subgraph

_FIXED = [name for name in Settings.model_fields if name not in RUN_OPTIONS]
_enclosing_context: ContextVar[object] = ContextVar("enclosing_context", default=None)


class _OpenProperties(dict[str, Any]):
    """A LangGraph server silently drops each key that is not `in` the schema's properties."""

    def __contains__(self, key: object) -> bool:
        return True


class _Options(BaseModel):
    """Other keys are the caller's. Tools read them as attributes or as items."""

    model_config = ConfigDict(extra="allow")

    step: bool | None = Field(
        None, description="Interrupt at each gate, to accept, change or write the guidance."
    )

    expects: Expectations | None = Field(
        None, description="Use this knowledge revision, and refuse the run if the models differ."
    )

    def __init__(self, /, **values: Any) -> None:
        if values == _context_of_the_caller():  # A parent graph's, passed on. It sets no option.
            super().__init__()
            cast(dict[str, Any], self.model_extra).update(values)
            self.model_fields_set.update(values)
            return
        if fixed := [name for name in _FIXED if name in values]:
            raise InputError(
                f"context: {', '.join(fixed)} cannot change from run to run: build a graph for "
                f"each value, with create_graph(settings=Settings({fixed[0]}=...))"
            )
        try:
            super().__init__(**values)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"context: {first['loc'][0]}: {first['msg']}") from None

    def __getitem__(self, key: str) -> Any:
        return dict(self)[key]

    def __contains__(self, key: str) -> bool:
        return key in self.model_fields_set

    def get(self, key: str, default: Any = None) -> Any:
        value = dict(self).get(key)
        return value if key in self else default

    @classmethod
    def model_json_schema(cls, *arguments: Any, **options: Any) -> dict[str, Any]:
        schema = super().model_json_schema(*arguments, **options)
        return {**schema, "properties": _OpenProperties(schema["properties"])}


def _optional(name: str) -> Any:
    description = Settings.model_fields[name].description
    annotation: Any = Settings.model_fields[name].annotation
    return (str | annotation if name == "band" else annotation) | None, Field(
        None, description=description
    )


_fields: dict[str, Any] = {name: _optional(name) for name in RUN_OPTIONS}
RunOptions = create_model(
    "RunOptions",
    __base__=_Options,
    __doc__="Overrides for one run. Addresses, models and paths cannot be set by a client.",
    **_fields,
)


@contextmanager
def given_options() -> Iterator[dict[str, Any]]:
    """Those in the context of the node that runs in this block. A parent graph's are not ours."""
    context: object = get_runtime().context
    if context is _enclosing_context.get():  # None, or that of a run whose tool has called us.
        given = {}
    elif isinstance(context, _Options):
        given = vars(context)
    elif is_subgraph():
        given = {}
    else:  # LangGraph converts only a dict.
        given = dict(RunOptions(**_keys_of(context)))
    token = _enclosing_context.set(context)
    try:
        yield {name: given[name] for name in RunOptions.model_fields if given.get(name) is not None}
    finally:
        _enclosing_context.reset(token)


def _context_of_the_caller() -> object:
    try:
        return get_runtime().context
    except (RuntimeError, KeyError, AttributeError):  # No graph is running.
        return None


def _keys_of(context: object) -> dict[str, Any]:
    names = [*RunOptions.model_fields, *_FIXED]
    if isinstance(context, Mapping):
        return {name: context[name] for name in names if name in context}
    return {name: getattr(context, name) for name in names if hasattr(context, name)}


def with_options(agent: Agent, options: dict[str, Any]) -> Agent:
    """Only run options are taken, also from state, which a client of a server can write."""
    own = agent.settings.run_options
    changes = {name: options[name] for name in own if options.get(name, own[name]) != own[name]}
    return replace(agent, settings=agent.settings.changed(**changes)) if changes else agent
