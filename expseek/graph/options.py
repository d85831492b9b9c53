"""The options that one run may set, in Studio or as `context=`."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from expseek.graph.expectations import Expectations
from expseek.operations.starting import run_options
from expseek.settings import RUN_OPTIONS, Settings


class _Options(BaseModel):
    model_config = ConfigDict(extra="ignore")

    step: bool | None = Field(
        None, description="Interrupt at each gate, to accept, change or write the guidance."
    )

    expects: Expectations | None = Field(
        None, description="Use this knowledge revision, and refuse the run if the models differ."
    )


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


def expectations_in(context: object) -> Expectations | None:
    return context.expects if isinstance(context, _Options) else None


def options_of(context: object) -> dict[str, Any]:
    """A subgraph is handed its host's context, which is none of our business."""
    return context.model_dump(exclude_none=True) if isinstance(context, RunOptions) else {}


def with_options(settings: Settings, options: dict[str, Any]) -> Settings:
    """Only run options are taken, also from state, which a client of a server can write."""
    own = run_options(settings)
    changes = {name: options[name] for name in own if options.get(name, own[name]) != own[name]}
    return settings.changed(**changes) if changes else settings
