"""Sorts a failed model call: worth retrying, worth asking differently, or the operator's."""

import re
import time
from email.utils import mktime_tz, parsedate_tz

import httpx2
import openai
from langchain_core.exceptions import ContextOverflowError

from expseek.text import clip, one_line

_SHORTEST_KEY = 6  # Anything shorter is a stand-in such as "none".
_CONTEXT_FULL = re.compile(
    r"context[ _](length|size|window)|maximum context|prompt is too long|too many tokens"
    r"|range of input length|max_model_len",
    re.I,
)
_ABOUT_IMAGES = re.compile(r"\bimages?\b|image_url|\bvision\b|multi.?modal", re.I)
_UNKNOWN_MODEL = re.compile(
    r"model.{0,80}(not.found|not.exist)|(unknown|invalid|no such|a valid|access to).model", re.I
)
_KEY_LIKE = re.compile(r"\b(sk|gsk|xai|tvly|hf)[-_][\w*.-]{4,}|(?<=://)[^/\s]+(?=@)")


class BadReplyError(Exception):
    """A 200 whose body is not a chat completion."""


class NoImagesError(Exception):
    """The question has images, and the server takes none."""


def status(error: BaseException) -> int | None:
    return error.status_code if isinstance(error, openai.APIStatusError) else None


def is_context_full(error: BaseException) -> bool:
    rejected = status(error) in (400, 422, 500) and bool(_CONTEXT_FULL.search(str(error)))
    return rejected or status(error) == 413 or isinstance(error, ContextOverflowError)


def is_unknown_model(error: BaseException) -> bool:
    return status(error) == 404 or bool(status(error) and _UNKNOWN_MODEL.search(str(error)))


def is_about_prompt(error: BaseException) -> bool:
    return status(error) in (400, 422) and not is_unknown_model(error)


def refuses_images(error: BaseException) -> bool:
    rejected = status(error) in (400, 404, 415, 422, 500) and not is_context_full(error)
    return rejected and bool(_ABOUT_IMAGES.search(str(error)))


def _cannot_connect(error: BaseException) -> bool:
    return isinstance(error.__cause__, httpx2.ConnectError)


def is_passing(error: BaseException) -> bool:
    if code := status(error):
        lasting = (
            is_context_full(error) or refuses_images(error) or "insufficient_quota" in str(error)
        )
        return (code in (408, 409, 429) or code >= 500) and not lasting
    broken = isinstance(error, openai.APIConnectionError | BadReplyError | TimeoutError)
    return broken and not _cannot_connect(error)


def retry_after(error: BaseException | None) -> float:
    """The seconds that the server asked us to wait, or 0."""
    if not isinstance(error, openai.APIStatusError):
        return 0
    header = error.response.headers.get("retry-after", "")
    if date := parsedate_tz(header):
        return mktime_tz(date) - time.time()
    return float(header) if re.fullmatch(r"\d+(\.\d+)?", header) else 0


def explain(error: BaseException, model_option: str, address_prefix: str, key: str) -> str:
    """One line that names the setting to look at, and never the key."""
    address, key_option = f"{address_prefix}base-url", f"{address_prefix}api-key"
    if address_prefix == "--":
        address, key_option = "--base-url (OPENAI_BASE_URL)", "OPENAI_API_KEY"
    else:
        key_option = "EXPSEEK_" + key_option.removeprefix("--").replace("-", "_").upper()
    said = str(error).replace(key, "***") if len(key) >= _SHORTEST_KEY else str(error)
    said = clip(one_line(_KEY_LIKE.sub("***", said)), 300)
    code = status(error)
    if isinstance(error, NoImagesError):
        return f"it does not accept images ({said}): name a vision model with {model_option}"
    if code in (401, 403):
        return f"the endpoint refused the key (HTTP {code}): check {key_option} and {model_option}"
    if is_unknown_model(error):
        return f"the endpoint does not serve it ({said}): check {model_option} and {address}"
    if isinstance(error, openai.APITimeoutError | TimeoutError):
        return f"no reply in time: check {address}, or raise --timeout for a slow server"
    if _cannot_connect(error):
        return f"cannot connect to the endpoint: check {address}"
    if isinstance(error, BadReplyError):
        return f"the reply is not a chat completion ({said}): check {address}"
    if code == 400 and re.search(r"max_\w*tokens", said):
        return f"the reply length was refused ({said}): lower --max-tokens"
    return f"the call failed ({said}): check the server at {address}"
