"""The settings that a trace records, so that its run can go on without their being given again."""

from collections.abc import Collection
from typing import Any
from urllib.parse import urlsplit

from expseek.errors import InputError
from expseek.settings import Settings, flag
from expseek.traces.format import Trace

_LEFT_OUT = "(left out)"
_RECORDED = {name for name in Settings.model_fields if not name.endswith("_key")} - {
    "home",
    "server",
}


def setup_of(settings: Settings) -> dict[str, Any]:
    values = settings.model_dump(mode="json", include=_RECORDED)
    return {
        name: _LEFT_OUT if _may_hold_a_key(name, value) else value for name, value in values.items()
    }


def settings_of(trace: Trace, current: Settings, given: Collection[str]) -> Settings:
    """The run's settings, but for those `given` now.

    An address that is set now wins too, since the keys that are set now belong to it.
    """
    if "setup" not in trace:
        raise InputError(
            f"the run {trace['run_id']} was made by another program's agent or tools, "
            "so only that program can run it on"
        )
    kept = {*given, *(name for name in current.model_fields_set if name.endswith("_url"))}
    recorded = {name: value for name, value in trace["setup"].items() if name in _RECORDED - kept}
    # The default address would send the run to a service that the user never chose.
    if missing := [flag(name) for name, value in recorded.items() if value == _LEFT_OUT]:
        raise InputError(
            f"give {' and '.join(missing)} again: an address that may hold a key is not recorded"
        )
    settings = current.changed(**recorded)
    if settings.model != trace["run"]["model"]:
        raise InputError(
            f"a run keeps its model, here {trace['run']['model']}: ask again to use another"
        )
    return settings


def _may_hold_a_key(name: str, value: Any) -> bool:
    if not (name.endswith("_url") and value):
        return False
    parts = urlsplit(value)
    return bool("@" in parts.netloc or parts.query or parts.fragment)
