"""Asks Tavily, SearXNG or a reverse image service, with bounded retries."""

import re
from collections.abc import Callable

import httpx2
from pydantic import AliasChoices, BaseModel, Field
from tenacity import (
    Retrying,
    retry_if_exception_type,
    stop_after_attempt,
    stop_before_delay,
    wait_exponential,
)

from expseek.errors import InputError, ServiceError
from expseek.settings import Settings
from expseek.text import one_line
from expseek.tools.observation import Hit
from expseek.tools.pages import tidy, tidy_title

MAX_QUERY_CHARS = 400
MAX_RESULTS = 8
ATTEMPTS = 3
ATTEMPT_SECONDS = 8.0
FIRST_WAIT_SECONDS = 0.5
_OPERATOR = re.compile(
    r'(?<!\S)-?(?:site|filetype|ext|intitle|inurl|intext|before|after|lang):(?:"[^"]*"|\S+)'
    r"|(?<!\S)-[^\W\d]\S*",
    re.I,
)

_REVERSE_SECONDS = 20.0
_REVERSE_KEY = "EXPSEEK_REVERSE_IMAGE_API_KEY"
_REFUSALS = (401, 403)
_REJECTIONS = (400, 413, 415, 422)


class _PassingFault(ServiceError):
    """Worth another attempt."""


class _Result(BaseModel):
    url: str | None = None
    title: str | None = None
    content: str | None = None
    image_url: str | None = Field(None, validation_alias=AliasChoices("image_url", "img_src"))


class _Image(BaseModel):
    url: str | None = None
    description: str | None = None


class _Reply(BaseModel):
    results: list[_Result]
    images: list[str | _Image] | None = None
    unresponsive_engines: list[object] = []


def shorten(query: str) -> str:
    """Within Tavily's limit. Words are dropped from the end, and operators are kept."""
    if len(query) <= MAX_QUERY_CHARS:
        return query
    operators = ""
    for operator in sorted(_OPERATOR.findall(query), key=lambda found: ":" not in found):
        if len(operators) + len(operator) < MAX_QUERY_CHARS * 3 // 4:
            operators += f" {operator}"
    words, room = one_line(_OPERATOR.sub("", query)) or query, MAX_QUERY_CHARS - len(operators)
    last_space = words.rfind(" ", room // 2, room + 1) if len(words) > room else -1
    return words[: last_space if last_space > 0 else room] + operators


def search_web(query: str, settings: Settings) -> list[Hit]:
    """Raises ServiceError for an outage, and InputError for a query that the service rejects."""
    return _as_hits(_ask(query, settings, for_images=False).results)


def search_web_images(query: str, settings: Settings) -> list[Hit]:
    """Hits that each have an `image_url`. Raises as `search_web` does."""
    reply = _ask(query, settings, for_images=True)
    if settings.searxng_url:
        return _as_hits([result for result in reply.results if result.image_url])
    images = [
        _Image(url=image) if isinstance(image, str) else image for image in reply.images or []
    ]
    return _as_hits(
        [_Result(url=image.url, content=image.description, image_url=image.url) for image in images]
    )


def search_by_image(data_url: str, settings: Settings) -> list[Hit]:
    """The only code in the tools that sends an image out. Raises as `search_web` does."""
    return _as_hits(_with_retries(lambda: _ask_reverse(data_url, settings)).results)


def _with_retries(ask: Callable[[], _Reply]) -> _Reply:
    retrying = Retrying(
        retry=retry_if_exception_type(_PassingFault),
        stop=stop_after_attempt(ATTEMPTS) | stop_before_delay(ATTEMPT_SECONDS),
        wait=wait_exponential(multiplier=FIRST_WAIT_SECONDS),
        reraise=True,
    )
    return retrying(ask)


def _as_hits(results: list[_Result]) -> list[Hit]:
    hits = []
    for result in results:
        if result.url:
            hit = Hit(
                source=one_line(tidy(result.url)),
                title=tidy_title(result.title or ""),
                text=tidy(result.content or ""),
            )
            if result.image_url:
                hit["image_url"] = re.sub("^//", "https://", result.image_url)
            hits.append(hit)
    return hits[:MAX_RESULTS]


def _ask(query: str, settings: Settings, *, for_images: bool) -> _Reply:
    ask = _ask_searxng if settings.searxng_url else _ask_tavily
    return _with_retries(lambda: ask(shorten(query), settings, for_images))


def _ask_tavily(query: str, settings: Settings, for_images: bool) -> _Reply:
    from tavily import TavilyClient, errors

    key = settings.tavily_api_key.get_secret_value() if settings.tavily_api_key else None
    images = {"include_images": True, "include_image_descriptions": True} if for_images else {}
    # The service's own words are left out of the messages: they may repeat the key.
    try:
        with TavilyClient(key, api_base_url=settings.tavily_url) as client:
            reply = client.search(query, max_results=MAX_RESULTS, timeout=ATTEMPT_SECONDS, **images)
        return _Reply.model_validate(reply)
    except errors.BadRequestError:
        raise InputError("the search service rejected this query") from None
    except (errors.InvalidAPIKeyError, UnicodeEncodeError):
        raise ServiceError("Tavily refused the key: set a valid TAVILY_API_KEY") from None
    except errors.ForbiddenError:
        raise ServiceError("Tavily refused the search: check the plan of TAVILY_API_KEY") from None
    except errors.UsageLimitExceededError:
        raise _PassingFault("Tavily is rate-limited: wait, or check TAVILY_API_KEY") from None
    except (errors.TimeoutError, OSError, ValueError, TypeError, AttributeError):
        # The last two are how the client fails on a reply of the wrong shape.
        raise _PassingFault("Tavily is down: check the network and --tavily-url") from None


def _ask_searxng(query: str, settings: Settings, for_images: bool) -> _Reply:
    try:
        response = httpx2.get(
            f"{str(settings.searxng_url).removesuffix('/search')}/search",
            params={
                "q": query,
                "format": "json",
                **({"categories": "images"} if for_images else {}),
            },
            timeout=ATTEMPT_SECONDS,
            follow_redirects=True,
        )
        if response.status_code == httpx2.codes.FORBIDDEN:
            raise ServiceError("SearXNG refused: add json to search.formats at --searxng-url")
        if response.status_code == httpx2.codes.TOO_MANY_REQUESTS:
            raise _PassingFault("SearXNG is rate-limited: wait, or check --searxng-url")
        reply = _Reply.model_validate(response.raise_for_status().json())
    except (httpx2.HTTPError, ValueError):
        raise _PassingFault("SearXNG is down: check the network and --searxng-url") from None
    if reply.unresponsive_engines and not reply.results:
        raise _PassingFault("SearXNG's engines did not answer: check the server at --searxng-url")
    return reply


def _ask_reverse(data_url: str, settings: Settings) -> _Reply:
    key = settings.reverse_image_api_key
    refused = ServiceError(f"the reverse image service refused the key: set a valid {_REVERSE_KEY}")
    try:
        response = httpx2.post(
            str(settings.reverse_image_url),
            json={"image": data_url},
            headers={"Authorization": f"Bearer {key.get_secret_value()}"} if key else {},
            timeout=_REVERSE_SECONDS,
            follow_redirects=False,  # A redirect would take the image to another service.
        )
        if response.status_code in _REFUSALS:
            raise refused
        if response.status_code not in _REJECTIONS:
            return _Reply.model_validate(response.raise_for_status().json())
    except UnicodeEncodeError:
        raise refused from None
    except (httpx2.HTTPError, ValueError):
        raise _PassingFault(
            "the reverse image service is down: check --reverse-image-url"
        ) from None
    raise InputError("the reverse image service rejected this image")
