"""Lets the start of an id stand for it."""

from collections.abc import Iterable

from expseek.errors import InputError


def complete(prefix: str, ids: Iterable[str], noun: str, listing: str) -> str:
    """The one id that starts so. `listing` is the command that shows them."""
    prefix = prefix.strip()
    found = sorted({id for id in ids if prefix and id.startswith(prefix)})
    if not found:
        raise InputError(f"there is no {noun} {prefix!r}: see expseek {listing}")
    if len(found) > 1 and prefix not in found:
        raise InputError(
            f"{len(found)} ids start with {prefix!r}, such as {found[0]} and {found[1]}: "
            "give more of the one you mean"
        )
    return found[0]
