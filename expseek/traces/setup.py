"""The settings that a trace records, so that its run can go on without their being given again."""

from collections.abc import Collection
from typing import Any
from urllib.parse import urlsplit

from expseek.errors import InputError
from expseek.settings import STORAGE_OPTIONS, Settings, flag
from expseek.traces.format import Trace

_LEFT_OUT = "(left out)"
_RECORDED = {name for name in Settings.model_fields if not name.endswith("_key")} - {
    *STORAGE_OPTIONS,
    "server",
}


def setup_of(settings: Settings) -> dict[str, Any]:
    unset = {"max_tokens"} - settings.model_fields_set  # Given again, it would uncap a tiny model.
    values = settings.model_dump(mode="json", include=_RECORDED - unset)
    return {
        name: _LEFT_OUT if _may_hold_a_key(name, value) else value for name, value in values.items()
    }


def settings_of(trace: Trace, current: Settings, given: Collection[str]) -> Settings:
    """The run's settings, but for those `given` now.

    An address that is set now fills in for one that is not recorded.
    """
    if "setup" not in trace:
        raise InputError(
            f"the run {trace['run_id']} was made by another program's agent or tools, "
            "so only that program can run it on"
        )
    wanted = _RECORDED.difference(given)
    recorded = {name: value for name, value in trace["setup"].items() if name in wanted}
    for name in sorted(recorded):
        now = name.endswith("_url") and getattr(current, name)
        # The keys that are set now belong to the new address, and the run's text to the old one.
        if now and (then := recorded.pop(name)) not in (None, _LEFT_OUT, now):
            raise InputError(
                f"the run used {then}, and the environment sets another address: "
                f"choose one with {flag(name)}"
            )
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
