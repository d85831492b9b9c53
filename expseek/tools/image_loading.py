"""Brings an image into the store from an address, and never from a path on this machine."""

import base64
from urllib.parse import unquote_to_bytes

from expseek.errors import InputError
from expseek.images import ImageStore
from expseek.settings import Settings
from expseek.text import clip, one_line, storable

_ADDRESS_CHARS = 100


def load_image(store: ImageStore, address: str, settings: Settings) -> str:
    """The reference of the image at a `data:`, http or https URL. Raises InputError otherwise."""
    address = storable(address).strip()
    scheme = address.partition(":")[0].lower()
    if scheme == "data":
        return store.add(_embedded(address), "in the data: URL")
    name = one_line(clip(address, _ADDRESS_CHARS))
    try:
        if scheme not in ("http", "https"):
            raise InputError("give it as a data:, http or https URL")
        if not settings.uses_web:
            raise InputError("the web is off: give --web, or a data: URL")
        from expseek.tools.download import fetch_image

        data = fetch_image(address, settings.allow_host)
    except InputError as error:
        raise InputError(f"cannot use the image {name}: {error}") from None
    return store.add(data, name)


def _embedded(address: str) -> bytes:
    header, _, payload = address.partition(",")
    data = unquote_to_bytes(payload)
    if not header.lower().endswith(";base64"):
        return data
    try:
        return base64.urlsafe_b64decode(data + b"==")  # Takes either alphabet, padded or not.
    except ValueError:
        raise InputError("cannot use the image in the data: URL: it is not valid base64") from None
